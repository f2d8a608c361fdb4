"""Numbers written as text: which decimal mark a table uses, and the query that reads them."""

from offeval.data.tables.table import Table

_SIGN = r"\s*[+-]?"
_GROUPS = {".": "[, \u00a0\u202f']", ",": "[. \u00a0\u202f']"}


def standard_sql(cell: str, decimal: str) -> str:
    """The cell with a decimal point and no marks between thousands; anything but a number stays as it is."""
    cell = f"replace({cell}, '−', '-')"
    bare = f"replace(regexp_replace({cell}, $${_GROUPS[decimal]}$$, '', 'g'), ',', '.')"
    return f"CASE WHEN {_matches(cell, _numeral(decimal))} THEN {bare} ELSE {cell} END"


def find_decimal(table: Table, names: list[str]) -> str:
    """The decimal mark of these text columns. It is a point unless a number holds a comma."""
    cells = {name: table.fields[name].sql for name in names}
    with_comma = _first(table, {name: f"contains({c}, ',') AND {_is_numeral(c)}" for name, c in cells.items()})
    if with_comma is None:
        return "."
    shows = {
        mark: _first(table, {name: _shows(cell, mark, other) for name, cell in cells.items()})
        for mark, other in (".,", ",.")
    }
    if (shows["."] is None) != (shows[","] is None):
        return "." if shows[","] is None else ","
    name = shows[","] or with_comma
    problem = "has a decimal comma, but other cells have a decimal point." if shows[","] else "can be read in two ways."
    mend = 'Give the decimal mark, as decimal="," or "." (--decimal), or declare the column categorical.'
    condition = _shows(cells[name], ",", ".") if shows[","] else f"contains({cells[name]}, ',')"
    raise table.cell_error(condition, name, f"{problem} {mend}")


def _numeral(decimal: str) -> str:
    return rf"{_SIGN}(\d*|[1-9]\d{{0,2}}({_GROUPS[decimal]}\d{{3}})+)([{decimal}]\d+)?([eE][+-]?\d+)?\s*"


def _matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, $${pattern}$$)"


def _is_numeral(cell: str) -> str:
    return _matches(cell, f"{_numeral('.')}|{_numeral(',')}")


def _shows(cell: str, mark: str, other: str) -> str:
    """Whether the cell is a number with this decimal mark, and none with the other."""
    return f"{_matches(cell, _numeral(mark))} AND NOT {_matches(cell, _numeral(other))}"


def _first(table: Table, conditions: dict[str, str]) -> str | None:
    return next(iter(table.columns_where(conditions)), None)
