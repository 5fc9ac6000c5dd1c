"""Invented ownership forms in each of the SEC's layouts, and a local EDGAR that lists them."""

import io
import zipfile
from xml.sax.saxutils import escape

from tests.support.http import Response
from tests.support.sec import LocalSec
from tidewheel.adapters.edgar.filings import DATA_SETS, FEED
from tidewheel.adapters.formats import filings, form4
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.daemon.core.feed import DataRequest
from tidewheel.daemon.core.times import Clock, in_new_york, to_datetime


def row(code="P", shares=1000, price=20.0, day="2024-05-06", after=5000, security="Common Stock", **more):
    kind = "derivative" if more.get("derivative") else "nonDerivative"
    cost = '<footnoteId id="F1"/>' if price is None else f"<value>{price}</value>"
    return f"""<{kind}Table><{kind}Transaction>
        <securityTitle><value>{security}</value></securityTitle>
        <transactionDate><value>{day}</value></transactionDate>
        <transactionCoding><transactionCode>{code}</transactionCode></transactionCoding>
        <transactionAmounts>
            <transactionShares><value>{shares}</value></transactionShares>
            <transactionPricePerShare>{cost}</transactionPricePerShare>
            <transactionAcquiredDisposedCode><value>{more.get("side") or "AD"[code in "SFG"]}</value>
            </transactionAcquiredDisposedCode>
        </transactionAmounts>
        <postTransactionAmounts>
            <sharesOwnedFollowingTransaction><value>{after}</value></sharesOwnedFollowingTransaction>
        </postTransactionAmounts>
        <ownershipNature><directOrIndirectOwnership><value>{more.get("held", "D")}</value></directOrIndirectOwnership>
        </ownershipNature></{kind}Transaction></{kind}Table>"""


# Purchases, an option's exercise with its tax, a gift with no price, and a sale.
MANY_ROWS = (
    row("P", 100, 10.0, after=100),
    row("P", 200, 10.5, after=300),
    row("M", 1000, 2.0, after=1300),
    row("F", 300, 11.0, after=1000),
    row("G", 50, None, after=950),
    row("S", 50, 12.0, after=900),
    row("M", 1000, 0, after=0, security="Option", derivative=True, side="D"),
)


def xml(*rows, symbol="ACME", cik=77, owners=(1,), form="4", title="", signed="2024-05-08"):
    role = f"<isOfficer>true</isOfficer><officerTitle>{title}</officerTitle>" if title else "<isDirector>1</isDirector>"
    parties = "".join(
        f"<reportingOwner><reportingOwnerId><rptOwnerCik>{owner:010}</rptOwnerCik><rptOwnerName>Owner {owner}"
        f"</rptOwnerName></reportingOwnerId><reportingOwnerRelationship>{role}</reportingOwnerRelationship>"
        "</reportingOwner>"
        for owner in owners
    )
    return (
        f'<?xml version="1.0"?>\n<ownershipDocument><documentType>{form}</documentType><issuer><issuerCik>{cik:010}'
        f"</issuerCik><issuerName>Acme &amp; Co</issuerName><issuerTradingSymbol>{symbol}</issuerTradingSymbol>"
        f"</issuer>{parties}{''.join(rows or [row()])}<ownerSignature><signatureDate>{signed}</signatureDate>"
        "</ownerSignature></ownershipDocument>"
    ).encode()


def accession(number):
    return f"0000000001-24-{number:06}"


def submission(*rows, number=1, accepted="2024-05-08 18:05:00", filed=None, **form):
    stamp = "".join(filter(str.isdigit, accepted))
    header = (
        f"<SEC-DOCUMENT>\n<ACCEPTANCE-DATETIME>{stamp}\nACCESSION NUMBER:\t\t{accession(number)}\n"
        f"FILED AS OF DATE:\t\t{filed or stamp[:8]}\n</SEC-HEADER>\n<DOCUMENT>\n<TEXT>\n<XML>\n"
    )
    return header.encode() + xml(*rows, **form) + b"\n</XML>\n</TEXT>\n</DOCUMENT>\n</SEC-DOCUMENT>\n"


def filing(*rows, **form):
    return form4.parse(submission(*rows, **form))


def load(*paths, universe=()):
    return filings.load(FileSettings(paths, "filings"), DataRequest(universe=universe))


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def data_set(*forms):
    """The tables of a quarterly data set, by file name, with the trades out of order as the SEC has them."""

    def day(time):
        return f"{to_datetime(time):%d-%b-%Y}".upper()

    trade = "SECURITY_TITLE TRANS_DATE TRANS_CODE TRANS_SHARES TRANS_PRICEPERSHARE TRANS_ACQUIRED_DISP_CD"
    trade += " SHRS_OWND_FOLWNG_TRANS DIRECT_INDIRECT_OWNERSHIP"
    headers = {
        "SUBMISSION": "FILING_DATE DOCUMENT_TYPE ISSUERCIK ISSUERNAME ISSUERTRADINGSYMBOL",
        "REPORTINGOWNER": "RPTOWNERCIK RPTOWNERNAME RPTOWNER_RELATIONSHIP RPTOWNER_TITLE",
        "NONDERIV_TRANS": f"NONDERIV_TRANS_SK {trade}",
        "DERIV_TRANS": f"DERIV_TRANS_SK {trade}",
    }
    tables = {name: [["ACCESSION_NUMBER", *header.split()]] for name, header in headers.items()}
    for form in forms:
        key = form.accession
        tables["SUBMISSION"] += [[key, day(form.filed_on), form.form, form.issuer_cik, form.issuer_name, form.symbol]]
        for owner in form.owners:
            tables["REPORTINGOWNER"] += [
                [key, owner.cik, owner.name, ["Director", "Officer"][owner.officer], owner.title]
            ]
        for number, each in reversed(list(enumerate(form.transactions))):
            cells = [key, number, each.security, day(each.traded_at), each.code, each.shares, each.price]
            cells += ["DA"[each.acquired], each.shares_after, "ID"[each.direct]]
            tables["DERIV_TRANS" if each.derivative else "NONDERIV_TRANS"].append(cells)
    return {
        f"{name}.tsv": "".join("\t".join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines)
        for name, lines in tables.items()
    }


class LocalEdgar(LocalSec):
    """Its feed lists the last 5,100 entries as of `clock()`; indexes and data sets appear when they are built."""

    def __init__(self, clock=None):
        super().__init__()
        self.clock, self.accepted, self.unlisted = clock or Clock().now, [], set()
        self.files[FEED] = self._feed
        self.files[DATA_SETS] = '<a href="/files/old/2006q1_form345.zip">2006 Q1</a>'

    def accept(self, content):
        form = form4.parse(content)
        self.accepted.append(form)
        for cik, _ in self._parties(form):
            self.files[self.path(form, cik)] = content
        return form

    @staticmethod
    def path(form, cik=None):
        return f"/Archives/edgar/data/{cik or form.issuer_cik}/{form.accession}.txt"

    def build_index(self, day):
        lines = [
            f"{form.form:12}{'A name':62}{cik:<12}{day:%Y%m%d}    {self.path(form, cik).removeprefix('/Archives/')}"
            for form in self.accepted
            for cik, _ in self._parties(form)
            if to_datetime(form.filed_on).date() == day
        ]
        path = f"/Archives/edgar/daily-index/{day.year}/QTR{(day.month + 2) // 3}/form.{day:%Y%m%d}.idx"
        self.files[path] = "\n".join(["Form Type   Company Name   CIK   Date Filed  File Name", "-" * 141, *lines])

    def build_data_set(self, quarter, *forms):
        path = f"/files/anywhere/{quarter}_form345.zip"
        self.files[path] = zipped(data_set(*forms) | {"FORM_345_readme.htm": "<html>"})
        self.files[DATA_SETS] += f'<a href="{path}">{quarter}</a>'

    @staticmethod
    def _parties(form):
        return [(form.issuer_cik, "Issuer"), *((owner.cik, "Reporting") for owner in form.owners)]

    def _feed(self, request):
        time, start = self.clock(), int(request.query["start"])
        if start >= 5100:
            return Response("<html><head><title>SEC.gov | File Unavailable</title></head></html>", 503)
        listed = [
            (form, cik, part)
            for form in sorted(self.accepted, key=lambda form: -form.known_at)
            if form.known_at <= time and form.accession not in self.unlisted
            for cik, part in self._parties(form)
        ]
        page = "".join(
            f"<entry><title>{form.form} - {escape(form.issuer_name)} ({cik:010}) ({part})</title>"
            f'<updated>{in_new_york(form.known_at).isoformat()}</updated><category term="{form.form}"/>'
            f"<id>urn:tag:sec.gov,2008:accession-number={form.accession}</id></entry>"
            for form, cik, part in listed[start : start + int(request.query["count"])]
        )
        return (
            f'<feed xmlns="http://www.w3.org/2005/Atom"><updated>{in_new_york(time).isoformat()}</updated>{page}</feed>'
        )
