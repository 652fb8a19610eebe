"""The flags that shape the feature space."""

from collections.abc import Callable
from typing import Any

import click

_OPTIONS = (
    click.option(
        "--kernel",
        default="auto",
        show_default=True,
        metavar="NAME",
        help="auto compares feature spaces and takes the best. contrast and rivals use the legacy "
        "rows; linear, cosine, polynomial, gaussian (or rbf) and laplacian are plain kernels.",
    ),
    click.option(
        "--sigma",
        type=float,
        metavar="S",
        help="The bandwidth: exp(−d²/2S²), or exp(−d/S) if Laplacian. [default: from legacy rows]",
    ),
    click.option(
        "--gamma",
        type=float,
        metavar="G",
        help="Instead of --sigma: exp(−G·d²) or exp(−G·d). Polynomial: the factor of ⟨x,y⟩. "
        "Contrast: how local it is.",
    ),
    click.option("--norm", metavar="l2|l1", help="The Laplacian's distance. [default: l2]"),
    click.option("--degree", type=int, metavar="M", help="The polynomial's degree. [default: 2]"),
    click.option("--coef0", type=float, metavar="C", help="Its constant term. [default: 1]"),
    click.option("--whiten", is_flag=True, help="Whiten by the shrunken legacy covariance first."),
    click.option("--scale", is_flag=True, help="Give each feature unit legacy variance first."),
    click.option(
        "--map",
        metavar="fourier|sketch|nystroem",
        help="Replace the kernel by an explicit approximation of it.",
    ),
    click.option("--features", type=int, metavar="M", help="The size of that map."),
)


def space_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags. The command receives them under the names of `SpaceOptions`' fields."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
