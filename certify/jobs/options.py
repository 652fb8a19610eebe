"""The options of the jobs. The flags, `help()`, `[tool.certify]` and the manual read this table.

An option's name is its keyword in Python, and with dashes its flag. Nothing heavy is imported here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

DEFAULTS = {"min_recall": 0.8, "min_retention": 0.99, "confidence": 0.95}


class Option(NamedTuple):
    """A switch has no `metavar`, and one of `PATHS` names a file, which no output may replace.

    `type` is a type, or a tuple of choices. `unset` says in words what holds without a `default`.
    `column` is the field of `Columns` that the option fills.
    """

    metavar: str
    help: str | Callable[[], str]
    type: Any = str
    default: Any = None
    unset: object = None
    many: bool = False
    written: bool = False
    column: str | None = None

    @property
    def described(self) -> str:
        default = self.unset if self.default is None else self.default
        shown = "" if default is None else f" [default: {default}]"
        text = self.help() if callable(self.help) else self.help
        return text + " Repeatable." * self.many + shown


def _kernel_help() -> str:
    from certify.models.space_keys import KERNELS

    names = (" or ".join([kind.name, *kind.aliases]) for kind in KERNELS.values())
    return f"auto compares feature spaces and takes the best. Or one of: {', '.join(names)}."


def _map_help() -> str:
    from certify.scoring.maps import MAPS

    return f"Approximate the kernel by an explicit map: {', '.join(MAPS)}."


PATHS = ("FILE", "MODEL", "SHEET", "CERTIFICATE")

ROWS = {
    "support": Option("FILE", "The examples of the new class."),
    "support_labels": Option("FILE", "The class of each example, if there are several."),
    "legacy": Option("FILE", "Rows of the known classes: a file, folder or pattern.", many=True),
    "legacy_labels": Option("FILE", "The true class of each legacy row."),
    "legacy_predictions": Option("FILE", "The classifier's answer for each, for an error patch."),
    "legacy_groups": Option("FILE", "The user or other group of each legacy row."),
    "new": Option("FILE", "Held-out rows of the new class.", many=True),
    "new_labels": Option("FILE", "Their classes, if there are several.", many=True),
    "new_groups": Option("FILE", "Their users or other groups.", many=True),
    "log": Option("FILE", "Unlabelled traffic: a file, folder or pattern.", many=True),
    "answers": Option("SHEET", "An answered sheet of the log.", many=True),
    "independent_rows": Option("", "Each row is a draw of its own, though users or rows repeat."),
    "same_encoder": Option("", "One encoder made all the rows, though they look unlike."),
    "random_new": Option("", "The new rows were found without the patch."),
    "unseen_by_map": Option("", "The feature map that you fitted saw none of the counted rows."),
}
REQUIREMENTS = {
    "min_recall": Option("P", "The share to catch.", float, unset=DEFAULTS["min_recall"]),
    "min_retention": Option(
        "P", "The share of traffic to leave unharmed.", float, unset=DEFAULTS["min_retention"]
    ),
    "min_class_retention": Option("P", "The retention required of every legacy class.", float),
    "min_gain": Option("P", "The net gain to exceed, as a share of traffic.", float, unset="0"),
    "min_precision": Option("P", "The share of changed rows that must end up right.", float),
    "confidence": Option("P", "That the verdict is right.", float, unset=DEFAULTS["confidence"]),
    "prevalence": Option("P", "The new class's share of traffic.", float),
    "accept": Option("BASIS", "Let declared, transfer or estimated bounds decide too.", many=True),
    "monitor": Option("", "Give bounds that hold over repeated looks at growing rows."),
}
PATCH = {
    "target": Option("LABEL", "The new class's name, or the label that the errors should have."),
    "when_predicted": Option("LABEL", "Patch errors: fire only where the classifier says LABEL."),
    "after": Option("MODEL", "An earlier patch, which shares --min-retention.", many=True),
    "baseline": Option("MODEL", "A patch that is live now, to compare with.", many=True),
    "recheck_rows": Option("N", "Leave headroom, so that a recheck on N fresh rows passes.", int),
}
SPACE = {
    "kernel": Option(
        "NAME",
        _kernel_help,
        default="auto",
    ),
    "sigma": Option(
        "S", "The bandwidth: exp(−d²/2S²), or exp(−d/S) if Laplacian.", float, unset="from the rows"
    ),
    "gamma": Option(
        "G",
        "Instead of --sigma: exp(−G·d²) or exp(−G·d). Polynomial: the factor of ⟨x,y⟩. "
        "Contrast: how local it is.",
        float,
    ),
    "norm": Option("l2|l1", "The Laplacian's distance.", unset="l2"),
    "degree": Option("M", "The polynomial's degree.", int, unset=2),
    "coef0": Option("C", "The polynomial's constant term.", float, unset=1),
    "whiten": Option("", "Whiten by the shrunken legacy covariance first."),
    "scale": Option("", "Give each feature unit legacy variance first."),
    "map": Option("NAME", _map_help),
    "features": Option("M", "The size of that map.", int),
}
LABELLING = {
    "ask": Option("", "Label here, one key a row, onto the last --answers."),
    "labels": Option("N", "The most answers to ask for, the audit's included.", int, default=60),
    "rows": Option("N", "The lines on the sheet.", int, unset="30; 10 to teach, 100 for recall"),
    "each_class": Option("", "Every added class must show its own gain, and gets its own turns."),
    "recall": Option("", "Ask rows that MODEL may have missed, for an estimate of recall."),
    "teach": Option("", "Ask the rows that would teach MODEL most. They never vouch."),
    "show": Option("NAME", "A column for the labeller to see.", many=True, unset="the texts"),
}
PAPER = {
    "reading": Option("NAME", "How its parameters are estimated.", ("mass", "volume"), "mass"),
    "domain": Option("SHAPE", "For the volume reading: box:LOW:HIGH or ball:RADIUS."),
    "episodes": Option("N", "Monte-Carlo episodes.", int, default=2000),
}
COLUMNS = {
    "text_column": Option(
        "NAME",
        "The message, to embed. Rows that agree in all of these are asked once.",
        many=True,
        column="texts",
    ),
    "encoder": Option(
        "NAME",
        "For texts, a sentence-transformers model or its folder. For numbers, a label.",
        unset="the model's, or else all-MiniLM-L6-v2",
        column="encoder",
    ),
    "label_column": Option("NAME", "The true classes.", column="label"),
    "prediction_column": Option("NAME", "The classifier's answers.", column="prediction"),
    "candidate_column": Option("NAME", "The new answers, to compare with the classifier's."),
    "judge_column": Option("NAME", "A machine's guess at each true class, which saves labels."),
    "group_column": Option(
        "NAME", "What was drawn independently.", unset="one such as user_id", column="group"
    ),
    "id_column": Option("NAME", "A column that is no feature.", many=True, column="ids"),
    "feature_column": Option(
        "NAME", "A column of features, or a pattern such as 'emb_*'.", many=True, column="features"
    ),
    "known_class": Option(
        "NAME", "A class of its own, and no other's spelling.", many=True, column="classes"
    ),
}
TEXT_FILES = {
    "encoding": Option("NAME", "How they store letters.", unset="utf-8", column="encoding"),
    "separator": Option("CHAR", "Between their cells, or `tab` or `space`.", column="separator"),
    "decimal": Option("CHAR", "Their decimal mark: a point or a comma.", column="decimal"),
    "quoting": Option(
        "NAME", "Of a quote inside a cell.", ("double", "backslash", "none"), column="quoting"
    ),
    "header": Option("", "Whether their first row is names.", bool, column="header"),
    "skip_lines": Option("N", "The lines above their table.", int, column="skip_lines"),
}
RECORD = {
    "classifier": Option("NAME", "Your name for the frozen classifier."),
    "data_date": Option("YYYY-MM-DD", "When the rows were collected."),
}
OUTPUT = {
    "output": Option("FILE", "The file to write.", written=True),
    "format": Option("NAME", "Of standard output.", ("text", "json"), "text"),
    "plot": Option("FILE", "Also draw it, as .png, .svg or .pdf.", written=True),
    "since": Option("CERTIFICATE", "Show what changed since this JSON file."),
    "suspects": Option("SHEET", "Write the legacy rows that look like the class.", written=True),
    "export": Option("FILE", "A file that must be the model's own export."),
}
RUNNING = {
    "seed": Option("N", "Of every random choice.", int, default=0),
    "jobs": Option("N", "Local threads.", int, unset="one per core"),
    "dask": Option("ADDRESS", "Run on the Dask cluster with this scheduler."),
}

HEADINGS = {
    "Rows": ROWS,
    "Requirements": REQUIREMENTS,
    "The patch": PATCH,
    "The feature space": SPACE,
    "Labelling": LABELLING,
    "The paper's theorem": PAPER,
    "Columns of a table": COLUMNS,
    "Text files, where one is ambiguous": TEXT_FILES,
    "Notes for the record": RECORD,
    "Output": OUTPUT,
    "Running": RUNNING,
}
OPTIONS = {name: option for options in HEADINGS.values() for name, option in options.items()}
COLUMN_FIELDS = {name: option.column for name, option in OPTIONS.items() if option.column}
PROJECT_KEYS = (*(key for key in REQUIREMENTS if key != "monitor"), *COLUMN_FIELDS)
