"""Each subject's exposure to a drug, from a made-up long table, beside the closed form.

After an injection the concentration is `dose / volume * exp(-rate * t)`. Straight lines between the samples
lie above that curve, and "log-down" follows it.
"""

import numpy as np
import pandas as pd

import tercet

DOSE, HOURS = 100, [0, 0.5, 1, 2, 4, 8, 12, 24]


def main() -> None:
    subjects = pd.DataFrame({"volume": [20, 35, 50], "rate": [0.3, 0.2, 0.1]}, ["S01", "S02", "S03"])
    table = pd.DataFrame({"hour": HOURS}).merge(subjects.reset_index(names="subject"), "cross")
    table["mg/L"] = DOSE / table.volume * np.exp(-table.rate * table.hour)
    table.loc[10, "mg/L"] = np.nan  # a lost sample

    for curve in ("linear", "log-down"):
        found = tercet.grouped_trapezoid(
            table["mg/L"], table.hour, table.subject, interpolation=curve, missing="bridge"
        )
        subjects[curve] = pd.Series(found.areas, found.labels)
    subjects["exact"] = DOSE / subjects.volume / subjects.rate * -np.expm1(-subjects.rate * HOURS[-1])
    np.testing.assert_allclose(subjects["log-down"], subjects.exact, 1e-13)
    print(subjects[["linear", "log-down", "exact"]].round(2))


if __name__ == "__main__":
    main()
