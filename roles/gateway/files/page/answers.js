// One answer of a model, as it arrives. A turn has `role` and `text`, and may have `picture`, `thoughts` and `note`.
import {call, events} from './api.js';

const FULL = 'This conversation has filled the context. Press New chat to go on.';
const TOO_LONG = /context (size|length|window)|maximum (context|model length)/i;

// It fills `turn` and calls `onChange`, and gives what the reader has to be told, if anything.
export async function receive(name, turns, turn, signal, onChange) {
  const body = JSON.stringify({model: name, messages: turns.map(asMessage), stream: true});
  let ending;
  try {
    for await (const event of events(await call('/v1/chat/completions', {method: 'POST', body, signal}))) {
      if (event.error) {
        throw Object.assign(new Error(event.error.message), {status: 500});
      }
      const {delta = {}, finish_reason: reason} = event.choices?.[0] ?? {};
      turn.thoughts += delta.reasoning_content ?? delta.reasoning ?? '';
      turn.text += delta.content ?? '';
      ending ??= reason;
      onChange();
    }
  } catch (failure) {
    if (failure.name === 'AbortError') {
      turn.note = 'Stopped.';
      return '';
    }
    if (TOO_LONG.test(failure.message)) {
      return turns.length > 1 ? FULL : 'That message is longer than the context of this model. Shorten it.';
    }
    return failure.status ? failure.message : 'The connection to the gateway has failed. Check your network, and try again.';
  }
  return !ending ? 'The answer was cut off.' : ending === 'length' ? FULL : '';
}

// A model without a parser for its thoughts begins its answer with them.
export function parts({text, thoughts}) {
  const [whole = '', inner = ''] = /^\s*<think>([^]*?)(?:<\/think>|$)/.exec(text) ?? [];
  return {thoughts: (thoughts + inner).trim(), text: text.slice(whole.length)};
}

function asMessage(turn) {
  const {role, picture} = turn, text = role === 'user' ? turn.text : parts(turn).text;
  return {role, content: picture ? [{type: 'image_url', image_url: {url: picture}}, {type: 'text', text}] : text};
}
