import {call} from './api.js';
import {endChat} from './chat.js';
import {byId} from './dom.js';
import {showHosts} from './hosts.js';
import {key} from './key.js';
import {showModels} from './models.js';
import {endUsage, showUsage} from './usage.js';

const REFRESH_MS = 5000, STALE_MS = 3 * REFRESH_MS;
const REVOKED = 'Your key has been withdrawn or replaced. Ask the lab\'s admin for a new one.';
let status, updated, timer, hasFailed = false, isErased = false;

function view() {
  const views = ['models', 'usage', ...(status.hosts ? ['hosts'] : [])], named = location.hash.slice(1);
  return views.includes(named) ? named : views[0];
}

function render() {
  byId('sign-in').hidden = Boolean(status);
  byId('tabs').hidden = byId('account').hidden = !status;
  for (const section of document.querySelectorAll('.view')) {
    section.hidden = !status || section.id !== view();
  }
  if (!status) {
    return;
  }
  for (const link of byId('tabs').children) {
    link.hidden = link.hash === '#hosts' && !status.hosts;
    link.setAttribute('aria-current', link.hash === `#${view()}` ? 'page' : 'false');
  }
  byId('who').textContent = status.user.name;
  showModels(status);
  if (view() === 'usage') {
    showUsage(status.user);
  }
  showHosts(status.hosts ?? []);
  markAge();
}

function markAge() {
  const isStale = Boolean(status) && (hasFailed || Date.now() - updated > STALE_MS), time = updated?.toLocaleTimeString();
  const warning = isStale ? `These figures are stale. The gateway last answered at ${time}.` : '';
  document.body.classList.toggle('stale', isStale);
  byId('updated').textContent = status ? `Updated at ${time}` : '';
  if (byId('stale').textContent !== warning) {
    byId('stale').textContent = warning;
  }
}

// Only a reload fills the page again, so that nothing that was drawn for one key is ever shown with another.
function erase() {
  isErased = true;
  endChat();
  endUsage();
  clearInterval(clock);
  clearTimeout(timer);
  window.onhashchange = window.onstorage = document.onvisibilitychange = null;
  document.body.replaceChildren();
}

function signOut(message = '') {
  erase();  // now, as the reload waits for the gateway
  key.forget();
  sessionStorage.setItem('message', message);
  location.reload();
}

async function refresh() {
  const used = key.get();
  let answer, failure;
  try {
    answer = await (await call('/status.json')).json();
  } catch (error) {
    failure = error;
  }
  if (isErased || key.get() !== used) {
    return;
  }
  if (failure?.status === 401 || failure?.code === 'metrics_only') {
    const isRevoked = sessionStorage.getItem('worked') && failure.message.includes('missing or wrong');
    return signOut(isRevoked ? REVOKED : failure.message);
  }
  hasFailed = Boolean(failure);
  if (failure) {
    byId('sign-in-error').textContent = failure.status ? failure.message : 'The gateway does not answer.';
  } else {
    [status, updated] = [answer, new Date()];
    sessionStorage.setItem('worked', 'yes');
    byId('key').value = '';
  }
  render();
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

byId('sign-in').onsubmit = event => {
  event.preventDefault();
  const typed = byId('key').value.trim();
  if (/^[!-~]+$/.test(typed)) {
    key.forget();
    key.set(typed);
    refresh();
  } else {
    byId('sign-in-error').textContent = 'A key has no spaces, and only characters of ASCII.';
  }
};
byId('sign-out').onclick = () => {
  key.forgetInAllTabs();
  signOut();
};
window.onstorage = () => {
  if (key.isOutdated()) {
    signOut();
  }
};
// The back-forward cache keeps a page as it was left, and someone else may have signed in when it comes back.
window.onpagehide = erase;
window.onpageshow = event => {
  if (event.persisted) {
    location.reload();
  }
};
window.onhashchange = render;
document.onvisibilitychange = () => document.hidden || !key.get() || refresh();
const clock = setInterval(markAge, 1000);

if (key.get()) {
  refresh();
} else {
  render();
  byId('sign-in-error').textContent = sessionStorage.getItem('message');
  sessionStorage.removeItem('message');
  byId('key').focus();
}
