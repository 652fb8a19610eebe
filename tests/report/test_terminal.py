from certify.report.page import TextTable
from certify.report.terminal import WIDTH, show


def test_a_wide_table_wraps_its_sentences_and_keeps_names_whole(capsys):
    name, sentence = "wrong_exchange_rate_for_cash", "my card is lost " * 5
    show([TextTable(("a", "b", "c", "d"), ((sentence, sentence, name, name),), ())])
    screen = capsys.readouterr().out
    assert screen.count(name) == 2
    assert max(map(len, screen.splitlines())) <= WIDTH
