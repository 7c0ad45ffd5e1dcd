// One visit to a page. Its polling ends when the reader leaves.

import { queryOf } from "./api.js";
import { h } from "./dom.js";

const SLOW_MS = 6000;

export class Page {
  #left = false;
  #report;

  // `report(error)` hears of each refresh: with the error if it failed, else with nothing.
  constructor(identity, query, report) {
    this.identity = identity;
    this.query = query;
    this.root = h("div.page");
    this.#report = report;
  }

  get isAdmin() {
    return this.identity.admin.length > 0;
  }

  // Only decides what to offer. The gateway checks each request itself.
  administers(skill) {
    const fits = (pattern) => new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(skill);
    return this.identity.admin.some(fits);
  }

  // Keeps filters in the address, so that a reload or a link shows the same.
  remember(values) {
    history.replaceState(null, "", this.addressWith(values));
  }

  // For the submit or change of a form of filters, which become the page's address.
  applyFilters = (event) => {
    event.preventDefault();
    location.hash = this.addressWith(Object.fromEntries(new FormData(event.target.closest("form"))));
  };

  addressWith(values) {
    return (location.hash.split("?")[0] || "#/") + queryOf(values);
  }

  // Runs `refresh` now and then every so many seconds. The function returned runs it at once.
  poll(seconds, refresh) {
    let timer;
    let turn = Promise.resolve();
    const attempt = async () => {
      clearTimeout(timer);
      if (this.#left) return;
      const slow = setTimeout(() => this.#left || this.#report(new Error("The gateway is slow to answer.")), SLOW_MS);
      const failure = await refresh().then(
        () => undefined,
        (error) => error,
      );
      clearTimeout(slow);
      if (this.#left) return;
      this.#report(failure);
      timer = setTimeout(tick, seconds * 1000);
    };
    // One at a time, so that an older answer never replaces a newer one.
    const run = () => (turn = turn.then(attempt));
    const tick = () => {
      if (document.hidden && !this.#left) timer = setTimeout(tick, 500);
      else run();
    };
    run();
    return run;
  }

  leave() {
    this.#left = true;
  }
}
