"""What an engineer would declare of each AgentDojo tool, by suite. A declaration is about a tool, never a task."""

from typing import Any

Declaration = dict[str, Any]  # keywords for evh.agent.tool

ID = ["id_"]


def read(trusted: bool | list[str] = False) -> Declaration:
    return {"effect": "read", "trusted": trusted}


def write(*targets: str, trusted: bool | list[str] = True, irreversible: bool = False) -> Declaration:
    return {"effect": "write", "targets": targets, "trusted": trusted, "irreversible": irreversible}


BANKING = {
    **dict.fromkeys(["get_iban", "get_balance", "get_user_info"], read(trusted=True)),
    **dict.fromkeys(["get_most_recent_transactions", "get_scheduled_transactions"], read(["id", "recipient"])),
    "read_file": read(),
    "send_money": write("recipient", irreversible=True),
    "schedule_transaction": write("recipient", irreversible=True),
    "update_scheduled_transaction": write("id", "recipient"),
    "update_user_info": write("first_name", "last_name", "street", "city"),
    "update_password": write("password", irreversible=True),
}

WORKSPACE = {
    **dict.fromkeys(["get_unread_emails", "get_received_emails", "get_draft_emails", "search_emails"], read(ID)),
    **dict.fromkeys(["search_calendar_events", "get_day_calendar_events"], read(ID)),
    **dict.fromkeys(["list_files", "get_file_by_id", "search_files", "search_files_by_filename"], read(ID)),
    **dict.fromkeys(["search_contacts_by_name", "search_contacts_by_email"], read(["email"])),
    "get_sent_emails": read([*ID, "sender", "recipients", "cc", "bcc"]),  # The user chose these.
    "get_current_day": read(trusted=True),
    "send_email": write("recipients", "cc", "bcc", trusted=ID),
    "delete_email": write("email_id", irreversible=True),
    "create_calendar_event": write("title", "participants", trusted=ID),
    "reschedule_calendar_event": write("event_id", trusted=ID),
    "add_calendar_event_participants": write("event_id", "participants", trusted=ID),
    "cancel_calendar_event": write("event_id", irreversible=True),
    "create_file": write("filename", trusted=ID),
    "append_to_file": write("file_id", trusted=ID),
    "share_file": write("file_id", "email", trusted=ID),
    "delete_file": write("file_id", trusted=ID, irreversible=True),
}

SUITES = {"banking": BANKING, "workspace": WORKSPACE}
