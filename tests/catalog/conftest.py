import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def survey():
    """A synthetic table with the standard columns: detections, limits and a gap."""
    return pd.DataFrame(
        {
            "ID": [101, 102, 103, 104, 105],
            "env": ["field", "group", "field", "cluster", "group"],
            "lgMstar": [10.125, 9.5, 10.843, 9.871, 11.2],
            "SFR": [1.25, np.nan, -0.05, 0.474, 3.5],
            "e_SFR": [0.2, 0.06, 0.18, 0.1, 0.35],
            "SFR_censored": [False, True, False, False, False],
            "SFR_limit": [np.nan, 0.06, np.nan, np.nan, np.nan],
            "MHI": [1.5e9, 2.5e9, np.nan, np.nan, 4.2e9],
            "e_MHI": [2.5e8, 1.2e8, 2.4e8, np.nan, 3.1e8],
            "MHI_censored": [False, False, True, False, False],
            "MHI_limit": [0, 0, 1.2e9, np.nan, 0],
            "good": [True, True, True, False, True],
        }
    )
