import pytest

from tests.support.filings import MANY_ROWS, filing, row
from tidewheel.daemon.core.events import Owner
from tidewheel.daemon.insiders.purchases import Cleaner, Rule, roles


def verdicts(*filings):
    cleaner = Cleaner()
    return [verdict for each in filings for verdict in cleaner.verdicts(each)]


def test_exercises_tax_gifts_and_sales_are_no_purchases():
    assert verdicts(filing(*MANY_ROWS)) == [None, None, *[Rule.CODE] * 5]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"derivative": True}, Rule.DERIVATIVE),
        ({"security": "7.875% Series D Preferred Stock"}, Rule.SECURITY),
        ({"security": "Warrants to buy Common Stock"}, Rule.SECURITY),
        ({"security": "Common Stock and preferred share purchase rights"}, None),
        ({"security": "American Depositary Shares"}, None),
        ({"side": "D"}, Rule.DISPOSED),
        ({"price": None}, Rule.PRICE),
        ({"price": 0}, Rule.PRICE),
        ({"price": "NaN"}, Rule.PRICE),
        ({"shares": 0}, Rule.SIZE),
        ({"shares": 500_000, "price": 500_000}, Rule.SIZE),
        ({"day": "2024-05-09"}, Rule.DATE),
        ({"day": "0024-05-06"}, Rule.DATE),
        ({"day": "2024-05-08-05:00"}, None),
    ],
)
def test_each_rule_sets_aside_its_own_kind_of_row(change, rule):
    assert verdicts(filing(row(**change))) == [rule]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (row(security="Class B Common Stock"), [Rule.CLASSES] * 2),
        (row(security="Common Stock"), [Rule.CLASSES] * 2),
        (row(security="class a common stock, $0.01 par value"), [None, None]),
        (row("S", security="Class B Common Stock"), [None, Rule.CODE]),
        (row(security="Series B Preferred Stock"), [None, Rule.SECURITY]),
    ],
    ids=["two letters", "one letter", "one class", "a sale", "preferred"],
)
def test_purchases_of_two_classes_are_not_put_to_one_symbol(other, expected):
    assert verdicts(filing(row(security="Class A Common Stock"), other)) == expected


def test_only_an_original_form_4_is_news():
    assert verdicts(filing(form="4/A"), filing(form="5")) == [Rule.AMENDMENT, Rule.FORM]


def test_a_purchase_that_a_fund_and_its_partner_both_report_counts_once():
    assert verdicts(filing(row(), owners=(1,)), filing(row(held="I"), number=2, owners=(2,))) == [None, Rule.REPEAT]
    assert verdicts(filing(owners=(1, 2)), filing(number=2, owners=(2, 3))) == [None, Rule.REPEAT]


def test_equal_lots_are_not_repeats():
    assert verdicts(filing(row(), row())) == [None, None]
    assert verdicts(filing(owners=(1,)), filing(number=2, owners=(2,))) == [None, None]
    assert verdicts(filing(row(after=5000)), filing(row(after=6000), number=2)) == [None, None]


def test_roles_come_from_the_flags_and_the_title():
    owners = [Owner(1, officer=True, title="EVP & Chief Financial Officer"), Owner(2, ten_percent=True)]

    assert roles(owners) == ["cfo", "officer", "ten_percent"]
