"""A gateway that lets Codex CLI, and any other Responses API client, use any model."""
