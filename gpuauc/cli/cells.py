"""SQL that turns a column's cells into values.

Each function takes a column reference such as ``w1``. Beside its value, a cell has a *fault*: NULL
if it is sound, ``''`` if it is missing, and otherwise its text, for the error message.
"""

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "\\n")
MISSING_NUMBERS = (*MISSING_WORDS, "none")  # "none" is a plausible label, but not a number
# Types that are ranked as stored. Anything else goes through its text to float64.
NATIVE_TYPES = {"FLOAT", "DOUBLE"} | {
    sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
}


def numbers(cell: str, sql_type: str, decimal_comma: bool) -> tuple[str, str]:
    """The value and the fault of a number."""
    if sql_type == "BOOLEAN":
        cell, sql_type = f"{cell}::UTINYINT", "UTINYINT"
    if sql_type in NATIVE_TYPES:
        return cell, f"CASE WHEN {cell} IS NULL OR isnan({cell}) THEN '' END"
    text = f"{cell}::VARCHAR"
    # Beside decimal commas a point separates thousands, or does not: it is refused.
    plain = f"translate({text}, ',.', '.?')" if decimal_comma and sql_type == "VARCHAR" else text
    value = f"try_cast({plain} AS DOUBLE)"
    fault = f"""CASE
        WHEN abs({value}) < {2**53} THEN NULL
        WHEN {is_missing(text)} THEN ''
        WHEN {value} IS NULL OR isnan({value}) THEN {text}
        WHEN regexp_full_match(trim({text}), '[-+]?[0-9]+')
            AND try_cast({text} AS HUGEINT) != try_cast({value} AS HUGEINT) THEN {text} END"""
    return value, fault


def weights(cell: str, sql_type: str, decimal_comma: bool) -> tuple[str, str]:
    value, fault = numbers(cell, sql_type, decimal_comma)
    negative_or_infinite = f"CASE WHEN {value} < 0 OR isinf({value}) THEN {cell}::VARCHAR END"
    return value, f"coalesce({fault}, {negative_or_infinite})"


def number_lists(cell: str, sql_type: str, width: int) -> tuple[str, str]:
    """The value and the fault of a list of ``width`` numbers."""
    items, item_type = list_items(cell, sql_type)
    value, fault = numbers("item", item_type, decimal_comma=False)
    return (
        f"list_transform({items}, lambda item: {value})",
        f"""CASE WHEN len({items}) = {width}
            THEN list_max(list_transform({items}, lambda item: {fault}))
            WHEN {is_missing(f"{cell}::VARCHAR")} THEN '' ELSE {cell}::VARCHAR END""",
    )


def list_items(cell: str, sql_type: str) -> tuple[str, str]:
    """A cell's items and their type. Text may be JSON's ``[1, 2]`` or NumPy's ``[1 2]``."""
    if sql_type.endswith("[]"):
        return cell, sql_type.removesuffix("[]")
    return rf"regexp_extract_all({cell}::VARCHAR, '[^\s,\[\]]+')", "VARCHAR"


def list_width(cell: str, sql_type: str) -> str:
    """How many items a cell holds: 0 if it is not a list, and NULL if it gives no clue."""
    text = f"{cell}::VARCHAR"
    return f"""CASE WHEN starts_with(ltrim({text}), '[')
        THEN nullif(len({list_items(cell, sql_type)[0]}), 0)
        WHEN NOT {is_missing(text)} THEN 0 END"""


def identifiers(cell: str) -> tuple[str, str]:
    """The value and the fault of a group or cluster: text, so that 007 is not 7, but 7.0 is."""
    text = f"nfc_normalize(trim({cell}::VARCHAR))"
    whole = rf"regexp_replace({text}, '^(-?[0-9]+)\.0$', '\1')"
    return (
        f"CASE WHEN ends_with({text}, '.0') THEN {whole} ELSE {text} END",
        f"CASE WHEN coalesce({text}, '') IN ('', 'nan', 'NaN') THEN '' END",
    )


def labels(cell: str, sql_type: str) -> str:
    """A label as stored. Labels are few, so Python interprets the distinct ones."""
    return cell if sql_type in NATIVE_TYPES or sql_type == "BOOLEAN" else f"{cell}::VARCHAR"


def is_missing(text: str) -> str:
    words = ", ".join(f"'{word}'" for word in MISSING_NUMBERS)
    return f"(lower(trim(coalesce({text}, ''))) IN ({words}))"
