"""Writes drives.csv, a made-up log of following other cars. With a real one, you skip this."""

import numpy as np
from scipy.signal import lfilter

TRIPS, ROWS, STEP = 150, 150, 0.1
rng = np.random.default_rng(0)


def drifting(correlation: float) -> np.ndarray:
    kicks = rng.standard_normal((TRIPS, ROWS))
    kicks[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], kicks)


trip, row = np.indices((TRIPS, ROWS))
lead_speed = 27 + STEP * drifting(0.95).cumsum(axis=1)
lidar_gap = 2 + 1.2 * lead_speed
columns = trip, STEP * row, lead_speed, lidar_gap, lidar_gap + drifting(0.9)
headings = "trip,time [s],lead_speed [m/s],lidar_gap [m],radar_gap [m]"
table = np.column_stack([each.ravel() for each in columns])
np.savetxt("drives.csv", table, "%.6g", ",", header=headings, comments="")
