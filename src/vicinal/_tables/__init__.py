"""Raw tables as weighted numeric columns, and the models over them.

`models` and `base` hold the public classes. `fitting` takes a table through these steps::

    inputs, cells, missing    any table -> raw columns of numbers, times or text
    inference, parsing        what each column is for; its cells as floats
    selection                 the columns to use, and the rows that are copies
    columns, encoder          parsed columns -> coordinates, with a weight for each part
    copies, groups            the rows that must not predict one another, for `validation`
    training                  tunes a `predictor`, such as the plain `vote`, with `weighting`
    calibration               held-out predictions -> confidences, sets and intervals
    scoring, importance       how well the model does, and on what it relies
    shifts                    whether it does worse on later rows or unseen groups

The result is one `fitted` state. From it, `assessment`, `flags` and `decisions` answer for new
rows; `summary` and `report` describe the model; `evaluation` and `explanation` serve the command.
"""
