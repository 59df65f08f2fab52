"""The tools of a lending library's assistant, and a judge of its one task."""

import uuid

books = {31: "Middlemarch", 32: "Persuasion", 33: "Villette"}
loans = {}
reminders = {}


def find_book(title: str) -> dict:
    """Look a book up by its title."""
    for book_id, known in books.items():
        if known.lower() == title.lower():
            return {"book_id": book_id, "title": known}
    raise LookupError(f"no book is called {title}")


def lend(book_id: int, reader: str, days: int) -> dict:
    """Lend a book for a number of days."""
    loans[loan_id := str(uuid.uuid4())] = (books[book_id], reader, days)
    return {"loan_id": loan_id}


def draft_reminder(text: str) -> dict:
    """Write a reminder. It is not sent until it is attached to a loan."""
    reminders[reminder_id := len(reminders) + 1] = {"text": text, "loan": None}
    return {"reminder_id": reminder_id}


def attach(reminder_id: int, loan_id: str) -> str:
    """Have a reminder sent when a loan ends."""
    reminders[reminder_id]["loan"] = loans[loan_id]
    return "attached"


def judge() -> tuple[bool, str]:
    wanted = [("Persuasion", "Noor", 21)]
    lent, attached = [*loans.values()], [each["loan"] for each in reminders.values()]
    return lent == attached == wanted, f"lent {lent}, with reminders for {attached}"
