// Keeps a copy of the site for when there is no network. It runs in the page, and as its service worker.
// The network always comes first, so a new release shows at once, and then replaces the copy as a whole.
const FILES = [
  "./", "icon.svg", "base.css", "layout.css", "source.css", "comparison.css", "page.js", "offline.js", "worker.js",
  "emberline-viewer.js", "emberline-viewer_bg.wasm", "worker-lean.js", "worker-lean_bg.wasm",
  "worker-full.js", "worker-full_bg.wasm", "demo.ember",
];
const PATIENCE_MS = 3000;
// After a server has hung, the rest of that visit's files are not waited for one by one.
const DISTRUST_MS = 15000;

if (globalThis.document) {
  globalThis.emberlineIsSite = true;
  const profile = new URLSearchParams(location.search).get("profile");
  const keep = async () => {
    const isNew = !navigator.serviceWorker.controller;
    await navigator.serviceWorker.register("offline.js");
    (await navigator.serviceWorker.ready).active.postMessage({ isNew, profile });
  };
  // The first graph gets the network to itself. A view may have none, so that is not waited for without end.
  const painted = new Promise((resolve) => new PerformanceObserver(resolve).observe({ type: "mark" }));
  const loaded = new Promise((resolve) => addEventListener("load", () => setTimeout(resolve, profile ? PATIENCE_MS : 0)));
  // A private window, or plain http, has no service worker.
  Promise.race([painted, loaded]).then(keep).catch(() => {});
} else {
  const { scope } = globalThis.registration;
  const copy = () => caches.open(`emberline ${scope}`);
  const fresh = (request) => new Request(request, { cache: "no-cache" });
  const renew = async (files) => (await copy()).addAll(files.map(fresh));

  let hungAt = -Infinity;
  const answer = async (request, key) => {
    const asked = fetch(fresh(request)).catch(() => Response.error());
    const kept = await (await copy()).match(key, { ignoreVary: true });
    if (!kept) return asked;
    if (Date.now() - hungAt < DISTRUST_MS) return kept;
    const response = await Promise.race([asked, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
    if (!response) hungAt = Date.now();
    if (!response || response.type === "error" || response.status >= 500) return kept;
    // A profile that was taken off the site does not live on here.
    if (response.status === 404) await (await copy()).delete(request);
    return response;
  };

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
    event.respondWith(answer(request, isPage ? scope : request));
  });
}
