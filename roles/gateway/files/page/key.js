// Each tab has its key in its own storage. It counts only during the session in which it was entered, which all tabs
// share. So signing out also reaches a tab that shows another site meanwhile, and the outdated copy of a tab's storage
// that Chromium may give to a page from its back-forward cache.
export const key = {
  get: () => sessionStorage.getItem('key'),
  isOutdated: () => key.get() !== null && (localStorage.getItem('session') ?? '') !== sessionStorage.getItem('session'),
  set(value) {
    const session = localStorage.getItem('session') ?? crypto.getRandomValues(new Uint32Array(2)).join('-');
    localStorage.setItem('session', session);
    sessionStorage.setItem('session', session);
    sessionStorage.setItem('key', value);
  },
  forget: () => sessionStorage.clear(),  // with all else that is its owner's, such as the chats
  forgetInAllTabs: () => localStorage.removeItem('session'),
};

// Browsers bring back a closed tab with its storage, and report that as a step in its history.
const isReopened = performance.getEntriesByType('navigation')[0]?.type === 'back_forward' && !document.wasDiscarded;
if (isReopened || key.isOutdated()) {
  key.forget();
}
