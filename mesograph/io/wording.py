"""Phrases that messages share."""


def counted(number: int, noun: str) -> str:
    """`1 community`, `1,200 communities`."""
    return f"1 {noun}" if number == 1 else f"{number:,} " + f"{noun}s".replace("itys", "ities")
