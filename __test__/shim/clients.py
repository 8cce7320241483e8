"""Runs a tool loop and asks for JSON with one Python client, and prints what came of it."""

import json
import sys
from typing import Any

import anthropic
import openai
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

URL, MODEL = sys.argv[1], "default"
QUESTION = {"role": "user", "content": "Weather?"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Tells the weather.", "parameters": SCHEMA}
# With this the libraries check every field of an answer against their own types.
STRICT = {"api_key": "made-up", "max_retries": 0, "_strict_response_validation": True}


class Place(BaseModel):
    city: str


def chat(stream: bool) -> tuple[str, str]:
    api = openai.OpenAI(base_url=f"{URL}/v1", **STRICT).chat.completions

    def ask(**fields: Any) -> Any:
        if not stream:
            return api.parse(model=MODEL, **fields).choices[0].message
        with api.stream(model=MODEL, **fields) as events:
            return events.get_final_completion().choices[0].message

    tools = [openai.pydantic_function_tool(Place, name="weather")]
    first = ask(messages=[QUESTION], tools=tools)
    result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "sunny"}
    text = ask(messages=[QUESTION, first, result], tools=tools).content
    return text, ask(messages=[QUESTION], response_format=Place).parsed.city


def responses(stream: bool) -> tuple[str, str]:
    api = openai.OpenAI(base_url=f"{URL}/v1", **STRICT).responses

    def ask(**fields: Any) -> Any:
        if not stream:
            return api.parse(model=MODEL, **fields)
        with api.stream(model=MODEL, **fields) as events:
            return events.get_final_response()

    tools = [{"type": "function", **FUNCTION}]
    output = ask(input=[QUESTION], tools=tools).output
    result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": "sunny"}
    text = ask(input=[QUESTION, *output, result], tools=tools).output_text
    return text, ask(input=[QUESTION], text_format=Place).output_parsed.city


def messages(stream: bool) -> tuple[str, str]:
    api = anthropic.Anthropic(base_url=URL, **STRICT).messages

    def ask(**fields: Any) -> Any:
        if not stream:
            return api.parse(model=MODEL, max_tokens=9000, **fields)
        with api.stream(model=MODEL, max_tokens=9000, **fields) as events:
            return events.get_final_message()

    tools = [{"name": "weather", "input_schema": SCHEMA}]
    shared = {"tools": tools, "thinking": {"type": "adaptive"}}
    content = ask(messages=[QUESTION], **shared).content
    result = {"type": "tool_result", "tool_use_id": content[-1].id, "content": "sunny"}
    turns = [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    text = ask(messages=[QUESTION, *turns], **shared).content[-1].text
    return text, ask(messages=[QUESTION], output_format=Place).parsed_output.city


def langchain(stream: bool, use_responses_api: bool = False) -> tuple[str, str]:
    settings = {"streaming": stream, "use_responses_api": use_responses_api, "max_retries": 0}
    model = ChatOpenAI(model=MODEL, base_url=f"{URL}/v1", api_key="made-up", **settings)
    with_tools, question = model.bind_tools([FUNCTION]), HumanMessage("Weather?")
    first = with_tools.invoke([question])
    result = ToolMessage("sunny", tool_call_id=first.tool_calls[0]["id"])
    text = with_tools.invoke([question, first, result]).text
    return text, model.with_structured_output(Place).invoke([question]).city


def langchain_responses(stream: bool) -> tuple[str, str]:
    return langchain(stream, use_responses_api=True)


print(json.dumps(globals()[sys.argv[2]](sys.argv[3] == "streamed")))
