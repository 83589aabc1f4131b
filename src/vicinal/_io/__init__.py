"""Files to columns, and back. This package knows no model.

Reading takes three steps:

1. `file` opens a file, unpacks it, and hands it to one of the `formats`.
2. The format cuts it into `cells`, with the help of `header`, which finds the columns' names.
3. A `block` of those cells gives the columns that are asked for, as `numbers`, `dates` or text.

`writing` writes tables, and `atomic` makes a file appear whole or not at all. Nothing is imported
here, so that `atomic` and `names` can be used without loading pandas or Arrow.
"""
