"""Which rows build a trial's corrector, which vouch for it, and which judge its certificate."""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.errors import InputError
from certify.base.labels import Labels

UNSEEN_ROWS = 20  # the fewest that a class must have left over
_UNSEEN_SHARE, _MOST_UNSEEN = 10, 10_000  # a tenth of the legacy rows judges retention
_SHARED_SHARE = 3  # where groups hold several classes, a third of the class's judge recall


class Roles(NamedTuple):
    """Sorted positions. No group has two roles, and only in `legacy` has it several rows."""

    support: Integers
    held_out: Integers
    unseen: Integers
    traffic: Integers
    legacy: Integers


def class_sizes(labels: Labels, groups: Integers | None) -> Integers:
    """How many rows each class has, or in how many groups it occurs."""
    codes = labels.codes
    if groups is not None:
        numbers = np.unique(groups, return_inverse=True)[1]
        codes = np.unique(numbers * len(labels.names) + codes) % len(labels.names)
    return np.bincount(codes, minlength=len(labels.names))


def deal(
    own: Flags, groups: Integers | None, shots: int, held_out: int, rng: np.random.Generator
) -> Roles:
    """A random split by group; without `groups`, each row is one. `own` marks the playing class.

    The caller ensures that the class has `shots` + `held_out` + UNSEEN_ROWS groups.
    """
    groups = np.arange(len(own)) if groups is None else groups
    members, used = _one_of_each(own, groups, rng), shots + held_out
    if np.isin(groups[members], groups[~own]).any():  # leave some groups to give legacy rows
        members = members[: used + max(UNSEEN_ROWS, (len(members) - used) // _SHARED_SHARE)]
    members = members[: used + _MOST_UNSEEN]
    free = ~own & ~np.isin(groups, groups[members])
    others = _one_of_each(free, groups, rng)
    traffic = others[: min(_MOST_UNSEEN, -(-len(others) // _UNSEEN_SHARE))]
    legacy = np.flatnonzero(free & ~np.isin(groups, groups[traffic]))
    if not len(legacy):
        raise InputError(
            "No group is left to give legacy rows once the class has taken its own. "
            "Give more groups, or lower --shots or --held-out."
        )
    return Roles._make(map(np.sort, (*np.split(members, [shots, used]), traffic, legacy)))


def _one_of_each(chosen: Flags, groups: Integers, rng: np.random.Generator) -> Integers:
    """A random one of each group's chosen rows. The order is random, whatever a group's size."""
    rows = rng.permutation(np.flatnonzero(chosen))
    return rng.permutation(rows[np.unique(groups[rows], return_index=True)[1]])
