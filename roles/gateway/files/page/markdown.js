// The part of Markdown that models write. It makes only elements and text nodes, and it loads nothing.
import {element} from './dom.js';

const FENCE = /^\s*(`{3,}|~{3,})/, HEADING = /^#{1,6} +/, QUOTE = /^ {0,3}> ?/, RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/, TABLE_RULE = /^[ |:]*-[- |:]*$/;
const SPAN = /\\([!-/:-@[-`{-~])|(`{1,3})([^`].{0,999}?)\2(?!`)|\*\*(\S.{0,999}?)\*\*(?!\*)|\*([^\s*](?:[^*\n]{0,999}[^\s*])?)\*|(?<!\w)_([^\s_][^_\n]{0,999})_(?!\w)|~~(\S.{0,999}?)~~|!?\[([^\][\n]{0,300})\]\((https?:\/\/[^\s)]{1,2000})\)/g;
const DEEPEST = 8;

export function markdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

function blocks(lines, depth) {
  const made = [];
  let at = 0;
  const takeWhile = test => {
    const start = at;
    while (at < lines.length && test(lines[at])) {
      at++;
    }
    return lines.slice(start, at);
  };
  const isTable = () => lines[at].includes('|') && lines[at + 1]?.includes('|') && TABLE_RULE.test(lines[at + 1]);
  while (at < lines.length) {
    const line = lines[at], fence = FENCE.exec(line)?.[1], mayNest = depth < DEEPEST;
    if (!line.trim()) {
      at++;
    } else if (fence) {
      at++;
      made.push(element('pre', {tabindex: 0}, takeWhile(one => !one.trim().startsWith(fence)).join('\n')));
      at++;
    } else if (HEADING.test(line)) {
      made.push(element('h4', {}, spans(lines[at++].replace(HEADING, ''))));
    } else if (RULE.test(line)) {
      made.push(element('hr'));
      at++;
    } else if (mayNest && QUOTE.test(line)) {
      made.push(element('blockquote', {}, blocks(takeWhile(one => QUOTE.test(one)).map(one => one.replace(QUOTE, '')), depth + 1)));
    } else if (mayNest && ITEM.test(line)) {
      const isOrdered = one => /\d/.test(ITEM.exec(one)[2]);
      made.push(list(takeWhile(one => !one.trim() || one.startsWith('  ') || (ITEM.test(one) && isOrdered(one) === isOrdered(line))), depth));
    } else if (isTable()) {
      made.push(table(takeWhile(one => one.includes('|'))));
    } else {
      at++;
      const rest = takeWhile(one => one.trim() && !isTable() && ![FENCE, HEADING, QUOTE, ITEM, RULE].some(start => start.test(one)));
      made.push(element('p', {}, spans([line, ...rest].join('\n'))));
    }
  }
  return made;
}

function list(lines, depth) {
  const [, indent, marker] = ITEM.exec(lines[0]), items = [];
  for (const line of lines) {
    const match = ITEM.exec(line), item = items.at(-1);
    if (match && match[1].length <= indent.length + 1) {
      items.push({width: match[0].length, lines: [line.slice(match[0].length)]});
    } else {
      item.lines.push(line.slice(Math.min(item.width, Math.max(line.search(/\S/), 0))));
    }
  }
  const start = parseInt(marker), children = items.map(item => element('li', {}, blocks(item.lines, depth + 1)));
  return Number.isNaN(start) ? element('ul', {}, children) : element('ol', {start}, children);
}

function table([head, , ...rows]) {
  const row = (line, tag) => element('tr', {}, line.trim().replace(/^\||\|$/g, '').split(/(?<!\\)\|/).map(cell => element(tag, {}, spans(cell.trim()))));
  return element('div.scroll', {}, element('table', {}, row(head, 'th'), rows.map(line => row(line, 'td'))));
}

function spans(text, depth = 0) {
  const made = [];
  let done = 0;
  for (const match of depth < DEEPEST ? text.matchAll(SPAN) : []) {
    const [whole, escaped, , code, strong, starred, underlined, struck, label, href] = match;
    const inner = () => spans(strong ?? starred ?? underlined ?? struck, depth + 1);
    made.push(text.slice(done, match.index));
    done = match.index + whole.length;
    if (href) {  // a picture too, which would tell its site what the model has put into the address
      made.push(element('a', {href, title: href, rel: 'noopener noreferrer', target: '_blank'}, label || href));
    } else {
      made.push(escaped ?? (code ? element('code', {}, code) : element(strong ? 'strong' : struck ? 's' : 'em', {}, inner())));
    }
  }
  return [...made, text.slice(done)];
}
