"""The client's protocol: OpenAI's Responses API. Nothing here does I/O."""
