// An episode's actions against time: a lane for each column that varies.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const inside = (spans, step) => spans.some(([start, stop]) => start <= step && step < stop);

const labels = (canvas) => Math.min(120, 0.28 * canvas.clientWidth); // the width that they take, at the left

/** The step under a click. */
export const stepAt = (canvas, episode, x) => Math.round(((x - labels(canvas)) / (canvas.clientWidth - labels(canvas))) * (episode.steps - 1));

export function drawCurves(canvas, episode, step) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (at) => labels(canvas) + (at / Math.max(1, episode.steps - 1)) * (width - labels(canvas));
  const varying = episode.curves.filter(({ values }) => values.some((value) => value !== values[0]));
  const curves = varying.length ? varying : episode.curves.slice(0, 2);
  const lane = height / curves.length;
  const [person, policy] = [colour("person"), colour("policy")];

  pen.fillStyle = "#dc2f3650";
  for (const [start, stop] of episode.leftOut ? [[0, episode.steps]] : episode.trimmed) pen.fillRect(x(start), 0, x(stop) - x(start), height);

  curves.forEach(({ name, values }, number) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const y = (value) => lane * (number + 0.86 - 0.72 * (high > low ? (value - low) / (high - low) : 0.5));
    const stride = (episode.steps - 1) / Math.max(1, values.length - 1);
    const paths = { [person]: new Path2D(), [policy]: new Path2D() };
    for (let i = 1; i < values.length; i++) {
      const path = paths[inside(episode.byPolicy, i * stride) ? policy : person];
      path.moveTo(x((i - 1) * stride), y(values[i - 1]));
      path.lineTo(x(i * stride), y(values[i]));
    }
    Object.assign(pen, { lineWidth: 1.5, lineCap: "round", font: "11px system-ui, sans-serif", fillStyle: colour("line") });
    if (number) pen.fillRect(0, lane * number, width, 1);
    for (const [stroke, path] of Object.entries(paths)) {
      pen.strokeStyle = stroke;
      pen.stroke(path);
    }
    Object.assign(pen, { textAlign: "left", textBaseline: "middle", fillStyle: colour("dim") });
    pen.fillText(name.replace(/\.pos$/, ""), 8, lane * (number + 0.5), labels(canvas) - 42);
    Object.assign(pen, { textAlign: "right", fillStyle: colour("text") });
    pen.fillText(Number(values[Math.round(step / (stride || 1))].toPrecision(3)), labels(canvas) - 6, lane * (number + 0.5), 26);
  });
  pen.fillRect(Math.min(x(step), width - 1.5), 0, 1.5, height);
}
