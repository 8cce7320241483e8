/**
 * The two promises of `src/session/history.rs`, checked after each step of a seeded walk through a chat.
 * Every prompt, tool result and reply holds a mark, such as `result-3`, by which it is found again.
 */

import { expect, test } from "vitest";
import { LONG, makeChat, never } from "../../testkit/chat.js";
import { isAtLimit, textOf } from "../../testkit/model.js";
import { EVERYWHERE, MAIN, cases, shell } from "../../testkit/world.js";

const REFUSED = { error: [401, "Incorrect API key provided"] };
const TOO_LARGE = { error: [400, "Invalid request: the prompt cannot be read"] };
const FALLBACK = { fallbackProvider: "custom", fallbackModelId: "other-model" };

const marksIn = (text) => text.match(/\b(prompt|result|reply)-\d+/g) ?? [];
const marksOf = (messages) => messages.flatMap((message) => marksIn(textOf(message)));
const isSummary = (message) => /^\[(CONTEXT COMPACTION|PRIOR CONTEXT)/.test(textOf(message));

/** Each kind of step. `n` is the number of its marks. */
const STEPS = {
  answer: (walk, n) => walk.say(n, [reply(n)]),
  tool: (walk, n) => walk.say(n, [command(n), reply(n)], { marks: ["prompt", "result", "reply"] }),
  cutOff: (walk, n) => walk.say(n, [{ text: `reply-${n} is cut`, finish: "length" }, " off."]),
  failure: (walk, n) => walk.say(n, [n % 2 ? REFUSED : TOO_LARGE], { marks: [], code: "PROVIDER_ERROR" }),
  failureAfterTool: (walk, n) =>
    walk.say(n, [command(n), REFUSED], { marks: ["prompt", "result"], code: "PROVIDER_ERROR" }),
  async fallback(walk, n) {
    await walk.reopen(FALLBACK);
    await walk.say(n, [REFUSED, reply(n)]);
    await walk.close();
  },
  stop: (walk, n) => walk.say(n, [walk.stop], { marks: [], code: "ABORTED" }),
  stopAfterTool: (walk, n) =>
    walk.say(n, [command(n), walk.stop], { marks: ["prompt", "result"], code: "ABORTED" }),
  async steer(walk, n) {
    const late = n + 1000;
    const steerAndAnswer = async () => (await walk.opened.session.steer(prompt(late)), reply(n));
    await walk.say(n, [steerAndAnswer, reply(late)], { late });
  },
  async edit(walk, n) {
    await walk.close();
    const removed = walk.exchanges.splice(Math.max(1, walk.exchanges.length - 1 - walk.random(3)));
    if (removed.length > 0) walk.chat.edit(removed[0].logLength);
    await STEPS.answer(walk, n);
  },
  async compression(walk, n) {
    await walk.say(n, [`reply-${n} ${LONG}`]);
    const [next, summaries] = [n + 1000, walk.chat.world.asides.length];
    const script = [{ ...command(next), promptTokens: 190_000 }, reply(next)];
    await walk.say(next, script, { marks: ["prompt", "result", "reply"] });
    walk.compressions += walk.chat.world.asides.length - summaries;
  },
  async restart(walk, n) {
    await walk.close();
    await walk.chat.restart();
    await STEPS.answer(walk, n);
  },
  async otherHost(walk, n) {
    await walk.close();
    const logLength = walk.chat.log.entries.length;
    walk.chat.world.script(reply(n));
    await walk.chat.sendFromOtherHost(prompt(n));
    walk.checkSent([`prompt-${n}`]);
    walk.exchanges.push({ logLength, marks: [`prompt-${n}`, `reply-${n}`] });
  },
  async lockedStore(walk, n) {
    let unlock;
    await walk.say(n, [async () => ((unlock = await walk.chat.lockStore()), reply(n))]);
    await unlock();
    await walk.close();
    await walk.chat.restart();
  },
};

const prompt = (n) => `This is prompt-${n}.`;
const reply = (n) => ({ text: ["Here is ", `reply-${n}.`] });
const command = (n) => ({ ...shell(`echo RESULT-${n} | tr A-Z a-z`), text: "I will look." });

class Walk {
  /** What the user saw: each exchange's marks, and where it begins in the log. */
  exchanges = [];
  compressions = 0;
  chat;
  version;
  opened;
  #state;
  #sinceTool = "";

  constructor(chat, version, seed) {
    [this.chat, this.version, this.#state] = [chat, version, seed];
  }

  /** The model calls so far whose usage Hermes tells. 0.13 tells that of no compression or title. */
  countedCalls() {
    const { answered, asides } = this.chat.world;
    const isSideJob = (request) => !isAtLimit(request);
    return answered() - (this.version === "0.13.0" ? asides.filter(isSideJob).length : 0);
  }

  /** A whole number below `limit`, by the generator of Park and Miller. */
  random(limit) {
    this.#state = (this.#state * 48_271) % 2_147_483_647;
    return this.#state % limit;
  }

  /** Stops the turn as the model is asked: by `abort`, or as Fusion does, by `dispose`. */
  stop = () => {
    if (this.random(2)) this.opened.session.abort();
    else this.close();
    return never();
  };

  close() {
    const closed = this.opened?.session.dispose();
    this.opened = undefined;
    return closed;
  }

  async reopen(options = {}) {
    await this.close();
    this.opened = await this.chat.open({}, options);
    this.opened.session.subscribe(({ type, assistantMessageEvent: update }) => {
      if (type === "tool_execution_end") this.#sinceTool = "";
      if (update?.type === "text_delta") this.#sinceTool += update.delta;
    });
  }

  /** Sends a prompt, and checks both promises. `marks` are those that the conversation gains. */
  async say(n, script, { marks = ["prompt", "reply"], code = undefined, late = undefined } = {}) {
    if (!this.opened || (this.opened.session.messages.length > 0 && this.random(2))) await this.reopen();
    const { world, log } = this.chat;
    const { session, say, text } = this.opened;
    const before = { calls: this.countedCalls(), tokens: session.getSessionStats().tokens.output };
    const [logLength, said] = [log.entries.length, session.messages.length];
    [this.#sinceTool, text.length] = ["", 0];
    world.script(...script);
    expect(
      await say(prompt(n)).then(
        () => undefined,
        (error) => error.code,
      ),
    ).toBe(code);

    const gained = [n, late].filter(Boolean).flatMap((each) => marks.map((kind) => `${kind}-${each}`));
    const sent = code && marks.length === 0 ? [`prompt-${n}`] : gained.slice(0, code ? undefined : -1);
    // The first half of a reply that was cut off is sent back too.
    this.checkSent(script[0].finish ? gained : sent);
    this.exchanges.push({ logLength, marks: gained });

    const replies = session.messages.slice(said).filter(({ role }) => role === "assistant");
    expect(this.#sinceTool.trim()).toBe(replies.map(({ content }) => content).join("\n\n"));
    expect(marksIn(text.join(""))).toEqual(gained.filter((mark) => mark.startsWith("reply")));
    expect(marksOf(session.messages.slice(said))).toEqual(
      code ? [] : gained.filter((mark) => !mark.startsWith("result")),
    );
    expect(session.getSessionStats().tokens.output - before.tokens).toBe(
      10 * (this.countedCalls() - before.calls),
    );
  }

  /** The model's last request has what the user saw, then `latest`, and nothing else. */
  checkSent(latest) {
    const expected = [...this.exchanges.flatMap(({ marks }) => marks), ...latest];
    const messages = this.chat.world.requests.at(-1).messages.slice(1);
    const summarised = new Set(marksOf(messages.filter(isSummary)));
    const plain = marksOf(messages.filter((message) => !isSummary(message)));
    expect([...summarised].filter((mark) => !expected.includes(mark))).toEqual([]);
    expect(plain).toEqual(expected.filter((mark) => plain.includes(mark) || !summarised.has(mark)));
  }
}

const LONG_WALKS = EVERYWHERE.flatMap(([version, transport]) => [[version, transport, 20_261_231, 3]]);

test.each(cases([[MAIN, "acp", 7, 1]], LONG_WALKS))(
  "a chat is what its user saw (Hermes %s over %s, seed %i, each step %i times)",
  { timeout: 1_800_000 },
  async (version, transport, seed, times) => {
    const chat = await makeChat(version, transport, {
      config: { compression: { protect_first_n: 0, protect_last_n: 2 } },
      aside: ({ messages }) => `It had ${[...new Set(marksOf(messages))].join(", ")}.`,
    });
    const walk = new Walk(chat, version, Number(process.env.WALK_SEED ?? seed));
    const left = Array.from({ length: times }, () => Object.keys(STEPS)).flat();
    const order = [
      "answer",
      ...left.slice().map(() => left.splice(walk.random(left.length), 1)[0]),
      "answer",
    ];
    for (const [at, name] of order.entries()) {
      await STEPS[name](walk, at + 1).catch((error) => {
        error.message = `after ${order.slice(0, at + 1).join(", ")}: ${error.message}`;
        throw error;
      });
    }
    expect(walk.compressions).toBeGreaterThan(0);
  },
);
