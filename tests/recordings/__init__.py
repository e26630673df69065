"""Data from H100 80GB HBM3 cards. What is read here was taken with other kernels than ours."""

import json
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def chase_curve():
    """Footprints in bytes, and cycles, as gpu-benches measured them."""
    kib, cycles = np.loadtxt(HERE / "h100-chase-curve.csv", delimiter=",", skiprows=1).T
    return kib * 1024, cycles


def latency_matrix(access):
    """By SM and address, for an `atomic` or a `load`."""
    return np.load(HERE / f"h100-{access}-latency.npy")


def cluster_groups():
    """The logical GPC of each SM."""
    groups = json.loads((HERE / "h100-cluster-groups.json").read_text())
    of_sm = {sm: group for group, sms in enumerate(groups) for sm in sms}
    return np.array([of_sm[sm] for sm in sorted(of_sm)])
