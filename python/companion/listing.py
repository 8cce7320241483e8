"""Shows the model the tools that the host wants listed, and keeps every tool callable by name."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from . import internals
from .bridge import Bridge
from .host_tools import TOOLSET, is_hosts

Definition = dict[str, Any]

#: The tools through which the model finds and calls those that are not listed.
SEARCH_TOOLS = {"tool_search", "tool_describe", "tool_call"}
#: 0.19 describes these at length. A working session gets no notices, and stays in its profile.
UNUSABLE_PARAMETERS = {"notify_on_complete", "watch_patterns", "cross_profile"}


class Listing:
    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        #: The host's answer for each tool that Hermes has thought of offering.
        self.answers: dict[str, str] = {}

    def register(self) -> None:
        """Takes part wherever Hermes puts a list together, as it also does for its sub-agents."""
        internals.filter_tools(self.offered)
        internals.choose_searchable(self.is_searchable, self.searchable)

    def offered(self, tools: list[Definition]) -> list[Definition]:
        names = [name for name in map(name_of, tools) if name not in SEARCH_TOOLS]
        if new := [name for name in names if name not in self.answers]:
            self.answers.update(zip(new, self.bridge.ask("listings", names=new), strict=True))
        answered = [(tool, self.answers.get(name_of(tool))) for tool in tools]
        return [
            brief(tool) if how == "brief" else tool for tool, how in answered if how != "withheld"
        ]

    def is_searchable(self, name: str) -> bool | None:
        """`None` leaves the choice to Hermes."""
        return {"listed": False, "searchable": True}.get(self.answers.get(name, ""))

    def searchable(self) -> list[str]:
        return sorted(filter(self.is_searchable, list(self.answers)))

    def withheld(self) -> set[str]:
        return {name for name, how in list(self.answers.items()) if how == "withheld"}

    def offer_host_tools(self, agent: Any) -> bool:
        """Whether the model can call each of the host's tools."""
        names = {name for name in self.bridge.tool_names if is_hosts(name)}
        if TOOLSET in (agent.disabled_toolsets or ()):
            return not names
        # Releases after 0.19 take the plugins' toolsets from their last run, which may lack ours.
        if names and TOOLSET not in agent.enabled_toolsets:
            agent.enabled_toolsets = [*agent.enabled_toolsets, TOOLSET]
        can_search = "tool_search" in map(name_of, agent.tools)
        defined = internals.tool_definitions(names)
        append(
            agent, [it for it in defined if not (can_search and self.is_searchable(name_of(it)))]
        )
        # A rule can withhold a tool of the host that has the name of one of Hermes's.
        return len(defined) == len(names - self.withheld())

    def apply(self, agent: Any, also_listed: list[str]) -> None:
        """Sets a turn's list. Hermes adds some tools later, such as those of a memory provider."""
        append(agent, internals.tool_definitions(set(also_listed)))
        agent.tools = self.offered(agent.tools)
        self.make_callable(agent)
        internals.before_repairing_names(self.make_callable)

    def make_callable(self, agent: Any) -> None:
        """Hermes takes a name that it has not listed for a misspelling of one that it has, such as
        `write_file` for `read_file`. A call of a withheld tool should get the host's refusal."""
        agent.valid_tool_names |= self.withheld() | internals.searchable_tools(agent)
        # The host's rules do not refuse this one.
        agent.valid_tool_names -= {"clarify"}


def brief(tool: Definition) -> Definition:
    tool = deepcopy(tool)
    for name in UNUSABLE_PARAMETERS:
        tool["function"]["parameters"]["properties"].pop(name, None)
    return tool


def append(agent: Any, tools: list[Definition]) -> None:
    listed = set(map(name_of, agent.tools))
    agent.tools = [*agent.tools, *(tool for tool in tools if name_of(tool) not in listed)]
    agent.valid_tool_names |= set(map(name_of, tools))


def name_of(tool: Definition) -> str:
    return str(tool["function"]["name"])
