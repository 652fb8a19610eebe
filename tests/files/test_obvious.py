import numpy as np
import pytest

from certify import Columns, InputError
from certify.files.columns import group_column, prediction_column
from certify.files.opening import open_rows


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["text", "user_id"], "user_id"),
        (["UserID"], "UserID"),
        (["Customer ID", "session_id", "thread"], "Customer ID"),
        (["conversation_id", "sessionId"], "sessionId"),
        (["customer", "session_id"], "customer"),
        (["user_name", "user.id", "assigned_user_id"], "user.id"),
        (["hashed_user_id"], "hashed_user_id"),
        (["id", "message_id", "user_agent", "client", "device", "subject", "session_length"], None),
    ],
)
def test_the_widest_unit_is_the_group(names, found):
    assert group_column(names) == found


@pytest.mark.parametrize("name", ["predicted", "Prediction", "pred", "y_pred", "predictedIntent"])
def test_the_prediction_is_found(name):
    assert prediction_column(["label", "pred_score", "new_prediction", name]) == name


def test_two_obvious_columns_are_refused_with_the_flag():
    with pytest.raises(InputError, match="--group-column"):
        group_column(["user_id", "customer_id"])
    with pytest.raises(InputError, match="--prediction-column"):
        prediction_column(["pred", "predicted"])


def test_an_obvious_group_is_used_unasked_and_is_never_a_feature(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("a,userId,b\n0.5,7,0.25\n0.1,7,0.2\n0.3,9,0.4\n")
    for columns in (Columns(), Columns(ids="userId")):
        rows = open_rows(path, "legacy", columns=columns)
        assert (rows.width, rows.groups.tolist()) == (2, [7, 7, 9])
        assert rows.found_group == rows.read[0].group == "userId"
    alone = open_rows(path, "legacy", columns=Columns(independent=True))
    assert (alone.width, alone.groups, alone.found_group) == (2, None, None)
    given = open_rows(path, "legacy", groups=np.arange(3))
    assert (given.width, given.groups.tolist(), given.found_group) == (2, [0, 1, 2], None)
