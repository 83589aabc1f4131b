"""Models on disk. Each class gives and takes its own state, through `vicinal._state`.

- `model_file`: `save` and `load`, which put that state in a file that holds no code.
- `archive`: plain values and arrays as a ZIP file; `scalars`: dates and the like as JSON.
- `migrations`: what earlier releases stored, in files and in pickles, as today's state.
"""
