"""Cases for what is built on the searches, a module for each topic."""
