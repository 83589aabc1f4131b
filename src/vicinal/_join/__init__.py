"""Joining each row of one table to its nearest rows of another.

`frames.join` and the command both drive a `joiner.Joiner`, which works on the points that
`columns` makes of each table.
"""
