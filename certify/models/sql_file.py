"""patch.sql: the rules of patch.json as one query for PostgreSQL with pgvector.

pgvector's float32 product only discards the rows that are far below a threshold. The others are
decided in float64 (docs/proofs/export.md).
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.models.json_file import Rule, Served, fold, rule_runner, rules_of
from certify.models.model import Model
from certify.models.stack import encoder_entry

TAKES = np.float32
_WIDEST = 16_000  # pgvector's limit
_RANGE = 1e15  # of the weights' length, so that float32 holds them and their products
_NUMBERS = re.compile(r"^ {5}(\S+)::float8, '(.*)'::text\)", re.MULTILINE)
_HEAD = """\
-- The rows of `messages` on which the patch fires, with the class that it answers there.
-- That table or view needs these columns: {columns}.
-- `embedding` is a vector({width}), a halfvec or an array. A row without one never fires.
-- Written by certify for the corrector {digests}.
{encoder}\
WITH listed (winner, patch, label, when_predicted, unit_length, threshold, weights) AS (VALUES
{rules}
), exact AS (
  SELECT winner, patch, label, when_predicted, unit_length, threshold,
         string_to_array(weights, ',')::float8[] AS weights
  FROM listed
), rules AS MATERIALIZED (
  SELECT exact.*, weights::vector AS rounded, {slack!r} * vector_norm(weights::vector) AS slack
  FROM exact
), after_0 AS (
  SELECT id, embedding::vector AS embedding, {answer}::text AS answer, -1 AS winner
  FROM messages WHERE embedding IS NOT NULL
)"""
_PATCH = """, after_{next} AS (
  SELECT id, embedding, coalesce(won.label, answer) AS answer,
         coalesce(won.winner, so_far.winner) AS winner
  FROM after_{patch} AS so_far LEFT JOIN LATERAL (
    SELECT winner, label FROM (
      SELECT rules.winner, label, (
        SELECT sum(x * w) / CASE WHEN unit_length THEN sqrt(sum(x * x)) ELSE 1 END
        FROM (SELECT unnest(embedding::real[])::float8 AS x, unnest(weights) AS w) AS terms
      ) - threshold AS margin
      FROM rules
      WHERE patch = {patch} AND (when_predicted IS NULL OR when_predicted = answer)
        AND inner_product(embedding, rounded) + slack * vector_norm(embedding) + 1e-30
          >= threshold * CASE WHEN unit_length THEN vector_norm(embedding) ELSE 1 END
    ) AS scored WHERE margin >= 0 ORDER BY margin DESC, winner LIMIT 1
  ) AS won ON true
)"""
_TAIL = "\nSELECT id, winner, answer AS label FROM after_{patches} WHERE winner >= 0;\n"


def write(models: Sequence[Model]) -> bytes:
    return _query(models, rules_of(models)[0]).encode()


def runner(content: bytes, models: Sequence[Model]) -> Callable[[Floats, str | None], Served]:
    """No database is at hand, so the query's own numbers are applied as it applies them."""
    pairs = zip(rules_of(models)[0], _stated(content.decode()), strict=True)
    return rule_runner([rule | stated for rule, stated in pairs])


def differences(content: bytes, models: Sequence[Model]) -> Iterator[tuple[str, str]]:
    """Where the file is not these models' export. Its numbers may be another machine's."""
    if any(fold(model.corrector, 0.0) is None for model in models):
        yield "file", "holds a linear patch, and the model's score is not linear"
        return
    text, (rules, slacks) = content.decode(errors="replace").replace("\r\n", "\n"), rules_of(models)
    try:
        for at, (rule, slack, stated) in enumerate(zip(rules, slacks, _stated(text), strict=True)):
            for key, value in stated.items():
                alike = np.shape(value) == np.shape(rule[key])
                if not (alike and np.all(np.abs(np.subtract(value, rule[key])) <= slack[key])):
                    yield f"rules[{at}].{key}", "is not the model's"
                    return
            rule |= stated
    except ValueError:
        yield "rules", "do not have the shape of this model's export"
        return
    if text != _query(models, rules):
        yield "query", "is not the model's"


def _stated(query: str) -> list[Rule]:
    return [
        {"threshold": float(threshold), "weights": list(map(float, weights.split(",")))}
        for threshold, weights in _NUMBERS.findall(query)
    ]


def _query(models: Sequence[Model], rules: list[Rule]) -> str:
    width = models[0].corrector.width
    if width > _WIDEST or not all(1 / _RANGE < math.hypot(*r["weights"]) < _RANGE for r in rules):
        raise InputError(
            f"pgvector holds at most {_WIDEST:,} features, in float32, and these weights are too "
            "many or too extreme for that. Use `-o patch.json`, or rescale the rows and fit again."
        )
    mends = any(model.when_predicted is not None for model in models)
    encoders = encoder_entry(models).values()
    head = _HEAD.format(
        columns="id, embedding" + ", prediction" * mends,
        width=width,
        encoder="".join(f"-- The encoder: {json.dumps(each)}\n" for each in encoders),
        digests=" ".join(model.digest for model in models),
        rules=",\n".join(_row(winner, rule) for winner, rule in enumerate(rules)),
        slack=(width + 2) * 2.0**-23,
        answer="prediction" if mends else "NULL",
    )
    patches = (_PATCH.format(patch=at, next=at + 1) for at in range(len(models)))
    return head + "".join(patches) + _TAIL.format(patches=len(models))


def _row(winner: int, rule: Rule) -> str:
    label, condition = _literal(rule["label"]), _literal(rule["when_predicted"])
    weights = ",".join(map(repr, rule["weights"]))
    return (
        f"    ({winner}, {rule['patch']}, {label}, {condition}, {rule['unit_length']},\n"
        f"     {rule['threshold']:.17e}::float8, '{weights}'::text)"
    )


def _literal(text: str | None) -> str:
    """In printable ASCII, so that it means the same under any encoding and rule for backslashes."""
    if text is None:
        return "NULL::text"
    if "\0" in text:
        raise InputError(f"PostgreSQL cannot hold the NUL in the class {text!r}. Rename it.")
    escaped = re.sub(r"[^ -~]|['\\]", lambda found: f"' || chr({ord(found[0])}) || '", text)
    return f"'{escaped}'"
