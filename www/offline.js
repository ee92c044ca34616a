// Keeps a copy of the site for when there is no network. It runs in the page, and as its service worker.
// The network always comes first, so a new release shows at once, and then replaces the copy as a whole.
const FILES = [
  "./", "icon.svg", "base.css", "layout.css", "source.css", "comparison.css", "page.js", "offline.js", "worker.js",
  "emberline-viewer.js", "emberline-viewer_bg.wasm", "worker-lean.js", "worker-lean_bg.wasm",
  "worker-full.js", "worker-full_bg.wasm", "demo.ember",
];

if (globalThis.document) {
  const profile = new URLSearchParams(location.search).get("profile");
  const keep = async () => {
    const isNew = !navigator.serviceWorker.controller;
    await navigator.serviceWorker.register("offline.js");
    (await navigator.serviceWorker.ready).active.postMessage({ isNew, profile });
  };
  // A private window, or plain http, has no service worker. The first graph gets the network to itself.
  const start = () => keep().catch(() => {});
  if (profile) new PerformanceObserver((_, observer) => (observer.disconnect(), start())).observe({ type: "mark" });
  else addEventListener("load", start);
} else {
  const { scope } = globalThis.registration;
  const copy = () => caches.open(`emberline ${scope}`);
  const fresh = (request) => new Request(request, { cache: "no-cache" });
  const renew = async (files) => (await copy()).addAll(files.map(fresh));

  addEventListener("install", (event) => event.waitUntil(renew(FILES).then(() => globalThis.skipWaiting())));
  addEventListener("activate", (event) => event.waitUntil(globalThis.clients.claim()));
  addEventListener("message", (event) => {
    const { isNew, profile } = event.data;
    const opened = profile ? [new URL(profile, scope).href].filter((url) => url.startsWith(scope)) : [];
    event.waitUntil(Promise.allSettled([renew(isNew ? [] : FILES), renew(opened)]));
  });
  addEventListener("fetch", (event) => {
    const { request } = event;
    if (request.method !== "GET" || !request.url.startsWith(scope)) return;
    const isPage = [scope, `${scope}index.html`].includes(request.url.split(/[?#]/)[0]);
    const kept = async () => (await (await copy()).match(isPage ? scope : request, { ignoreVary: true })) ?? Response.error();
    // A profile that was taken off the site does not live on here.
    const forgetGone = async (response) => (response.status === 404 && (await (await copy()).delete(request)), response);
    event.respondWith(fetch(fresh(request)).then(forgetGone, kept));
  });
}
