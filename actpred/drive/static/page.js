// What every part of the page uses. Text only ever goes in as text, never as HTML.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

let fading;

/** Show a message. Good news fades, and bad news stays until it is tapped or replaced. */
export function notify(text, bad = false) {
  clearTimeout(fading);
  Object.assign($("notice"), { textContent: text, hidden: !text, className: bad ? "bad" : "", onclick: () => notify("") });
  if (text && !bad) fading = setTimeout(notify, 3000, "");
}

/** Get JSON from the server, or post some to it. */
export async function request(path, body) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** A WebSocket that connects again whenever it is lost. Nothing is ever queued for a link that is down. */
export function connect(path, { opened, received, lost }) {
  let socket;
  function open() {
    socket = new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"));
    socket.binaryType = "arraybuffer";
    socket.onopen = opened;
    socket.onmessage = (event) => received(event.data);
    socket.onclose = () => {
      lost?.();
      setTimeout(open, 1000);
    };
  }
  open();
  return (text) => socket.readyState === WebSocket.OPEN && socket.send(text);
}
