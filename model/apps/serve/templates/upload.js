// A file that the visitor chose, and the requests about it. A request that fails throws an Error in words for them.

class Upload {
  constructor(file) {
    this.file = file;
    this.leaving = new AbortController();
  }

  // Gives the size of the first page.
  async send() {
    if (this.file.size > data.maxUpload)
      throw this.unreadable(`it has more than ${data.maxUpload >> 20} MB; make it smaller`);
    const { key, size } = await this.json(await this.fetch("photos", this.file));
    this.address = `photos/${key}`;
    return size;
  }

  pictureOf(page) {
    return `${this.address}/pages/${page}`;
  }

  // The server forgets a photo after a while. It is then sent again, without troubling the visitor.
  async request(route, body) {
    const response = await this.fetch(`${this.address}/${route}`, body);
    if (response.status !== 410) return this.json(response);
    await this.send();
    return this.json(await this.fetch(`${this.address}/${route}`, body));
  }

  // Drops the requests that are under way, and has the server forget the file.
  discard() {
    this.leaving.abort();
    this.forget();
  }

  forget() {
    if (this.address) fetch(this.address, { method: "DELETE", keepalive: true }).catch(() => {});
  }

  async fetch(address, body) {
    const post = { method: "POST", body, headers: { "Content-Type": "application/octet-stream" } };
    try {
      return await fetch(address, { signal: this.leaving.signal, ...(body === undefined ? {} : post) });
    } catch {
      throw new Error("The server does not answer. Check that `m4c serve` is still running.");
    }
  }

  async json(response) {
    if (response.ok) return response.json();
    if (response.status === 500) throw new Error("The server met an error. Its terminal says which.");
    const text = await response.text();
    throw response.status === 415 ? this.unreadable(text) : new Error(text);
  }

  unreadable(reason) {
    return new Error(`Cannot read ${this.file.name}: ${reason}.`);
  }
}
