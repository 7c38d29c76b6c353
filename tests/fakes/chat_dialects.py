"""How the services that speak Chat Completions differ."""

from dataclasses import dataclass

OVERFLOW = (
    "This model's maximum context length is {window} tokens. However, you requested "
    "{tokens} tokens. Please reduce the length of the messages."
)
USUAL = "stream_options seed user frequency_penalty presence_penalty parallel_tool_calls"


@dataclass(frozen=True)
class Dialect:
    model: str
    fields: str  # Top-level fields beyond those that all take.
    reasoning: str | None = "reasoning_content"  # The field that streams it.
    replay: str = "reasoning_content"  # The fields that may bring it back.
    overflow: str = OVERFLOW
    wrong_key: str = "Invalid API Key"
    unknown_status: int = 400
    call_id: str = r".{1,64}"
    roles: tuple = ("system", "user", "assistant", "tool")
    parts: tuple = ("text", "image_url")
    one_system: bool = False
    whole_calls: bool = False
    min_cache: int = 0
    window_field: str | None = None


DIALECTS = {
    "openai": Dialect(
        "gpt-5.5",
        f"{USUAL} max_completion_tokens reasoning_effort n store metadata prompt_cache_key "
        "prompt_cache_options prompt_cache_retention safety_identifier service_tier verbosity "
        "logprobs top_logprobs logit_bias web_search_options",
        reasoning=None,
        replay="",
        wrong_key="Incorrect API key provided: {key}.",
        call_id=r".{1,40}",
        roles=("system", "developer", "user", "assistant", "tool"),
        parts=("text", "image_url", "file"),
        min_cache=1024,
    ),
    "openrouter": Dialect(
        "anthropic/claude-sonnet-5.6",
        f"{USUAL} max_completion_tokens reasoning reasoning_effort usage provider plugins models "
        "transforms cache_control session_id prompt_cache_key verbosity top_k",
        reasoning="reasoning",
        replay="reasoning reasoning_details",
        wrong_key="User not found.",
        roles=("system", "developer", "user", "assistant", "tool"),
        parts=("text", "image_url", "file"),
        min_cache=1024,
        window_field="context_length",
    ),
    "deepseek": Dialect(
        "deepseek-v4-pro",
        f"{USUAL} thinking reasoning_effort",
        wrong_key="Authentication Fails, Your api key: {key} is invalid",
    ),
    "kimi": Dialect(
        "kimi-k3",
        f"{USUAL} max_completion_tokens thinking reasoning_effort prompt_cache_key",
        overflow="Invalid request: Your request exceeded model token limit: {window}",
        wrong_key="Invalid Authentication",
        window_field="context_length",
    ),
    "glm": Dialect(
        "glm-5.4",
        f"{USUAL} thinking reasoning_effort tool_stream",
        overflow="Prompt exceeds max length",
        wrong_key="token expired or incorrect",
    ),
    "groq": Dialect(
        "openai/gpt-oss-120b",
        f"{USUAL} max_completion_tokens reasoning_effort reasoning_format include_reasoning",
        reasoning="reasoning",
        replay="reasoning",
        overflow="Please reduce the length of the messages or completion.",
        whole_calls=True,
        window_field="context_window",
    ),
    "mistral": Dialect(
        "mistral-large-4",
        "random_seed frequency_penalty presence_penalty parallel_tool_calls reasoning_effort "
        "prompt_mode prompt_cache_key safe_prompt n",
        reasoning="content",
        replay="prefix",
        overflow="Prompt contains {tokens} tokens, too large for model with {window} "
        "maximum context length",
        wrong_key="Unauthorized",
        unknown_status=422,
        call_id=r"[A-Za-z0-9]{9}",
        parts=("text", "image_url", "document_url", "thinking"),
        whole_calls=True,
        window_field="max_context_length",
    ),
    "xai": Dialect(
        "grok-4.7",
        f"{USUAL} max_completion_tokens reasoning_effort prompt_cache_key",
        overflow="This model's maximum prompt length is {window} but the request contains "
        "{tokens} tokens.",
        wrong_key="Incorrect API key provided: {key}.",
        whole_calls=True,
    ),
    "vllm": Dialect(
        "Qwen/Qwen3-32B",
        f"{USUAL} max_completion_tokens reasoning_effort chat_template_kwargs top_k",
        reasoning="reasoning",
        replay="reasoning reasoning_content",
        wrong_key="Unauthorized",
        one_system=True,
        window_field="max_model_len",
    ),
    "llamacpp": Dialect(
        "qwen3-32b.gguf",
        f"{USUAL} reasoning_effort chat_template_kwargs cache_prompt top_k",
        overflow="request ({tokens} tokens) exceeds the available context size ({window} "
        "tokens), try increasing it",
        one_system=True,
    ),
    "lmstudio": Dialect(
        "qwen/qwen3-32b",
        f"{USUAL} reasoning_effort top_k",
        replay="reasoning reasoning_content",
        overflow="The number of tokens to keep from the initial prompt is greater than the "
        "context length (n_keep: {tokens} >= n_ctx: {window}).",
        one_system=True,
    ),
}
