"""Keeps users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import pandas as pd


def as_text_cells(values: pd.Series | pd.Index) -> pd.Series | pd.Index:
    return values.str.replace(r"^(\s*[-=+@])", r"'\1", regex=True)
