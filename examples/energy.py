"""Each day's energy from a made-up power log: irregular, with an outage and a change of the clocks."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

import tercet


def power_log(days: pd.DatetimeIndex) -> pd.Series:
    """Kilowatts, every 1 to 20 minutes. The meter says nothing for a day and a half."""
    times = days[0] + pd.to_timedelta(np.random.default_rng(0).integers(1, 21, 1200).cumsum() - 30, "min")
    log = pd.Series(2 - np.cos((times.hour + times.minute / 60 - 3) * np.pi / 12), times)
    return log[(log.index < days[4] - pd.Timedelta("6h")) | (log.index > days[5] + pd.Timedelta("6h"))]


def main(path: Path) -> None:
    days = pd.date_range("2027-03-26", periods=8, tz="Europe/Berlin")
    power = power_log(days)

    def daily(values: pd.Series) -> np.ndarray:
        gaps = {"max_gap": pd.Timedelta("1h"), "missing": "drop", "empty": np.nan}
        return tercet.binned_trapezoid(values, power.index, days, time_unit="h", **gaps)

    table = pd.DataFrame({"kWh": daily(power), "hours": daily(power * 0 + 1)}, days[:-1].strftime("%a %d"))
    print(table.round(1))

    figure = Figure(figsize=(8, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    above.plot(power, ".", markersize=2)
    above.set(ylabel="kW", title="A power log, and each day's energy")
    bars = below.bar(days[:-1], table.kWh.fillna(0), 0.9 * (days[1:] - days[:-1]), align="edge")
    below.bar_label(bars, ["no data" if np.isnan(hours) else f"in {hours:.0f} h" for hours in table.hours])
    below.set(ylabel="kWh", xlim=days[[0, -1]], ylim=(0, 56), xticks=days[:-1])
    below.xaxis.set_major_formatter(DateFormatter("%a %d", days.tz))
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    main(Path("build/energy.png"))
