// Draws the wire frames and galaxies in #plane-data on #plane, and turns them with the pointer or keys.
(() => {
  const data = JSON.parse(document.getElementById("plane-data").textContent);
  const canvas = document.getElementById("plane");
  const pen = canvas.getContext("2d");
  const scale = (0.47 * canvas.width) / data.radius;
  const view = { turn: -0.5, tilt: 0.9 };

  // Coordinates are along the plane's long axis, middle axis and normal.
  function project(point) {
    const [x, y, z] = point.map((value, k) => value - data.centre[k]);
    const across = x * Math.cos(view.turn) - y * Math.sin(view.turn);
    const along = x * Math.sin(view.turn) + y * Math.cos(view.turn);
    const up = along * Math.cos(view.tilt) + z * Math.sin(view.tilt);
    return [canvas.width / 2 + scale * across, canvas.height / 2 - scale * up];
  }

  function stroke(points, colour, width) {
    pen.beginPath();
    for (const point of points) pen.lineTo(...project(point));
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  function draw() {
    pen.clearRect(0, 0, canvas.width, canvas.height);
    data.surfaces.forEach((rings, i) => {
      for (const ring of rings) stroke(ring, `rgba(1, 115, 178, ${[0.9, 0.5, 0.2][i]})`, 1.5);
    });
    data.points.forEach((point, i) => {
      pen.beginPath();
      pen.arc(...project(point), 4, 0, 2 * Math.PI);
      Object.assign(pen, { fillStyle: data.colours[i] }).fill();
    });
    Object.assign(pen, { font: "24px system-ui, sans-serif", fillStyle: "#1c2430" });
    data.axes.forEach((tip, k) => {
      stroke([[0, 0, 0], tip], "#1c2430", 2);
      pen.fillText(` Δlg ${data.names[k]}`, ...project(tip));
    });
  }

  function turn(right, down) {
    view.turn += right;
    view.tilt -= down;
    draw();
  }

  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => event.buttons && turn(event.movementX / 120, event.movementY / 120);
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    turn(step[0] / 10, step[1] / 10);
  };
  for (const button of document.querySelectorAll("[data-tilt]")) {
    button.onclick = () => {
      Object.assign(view, { turn: 0, tilt: (button.dataset.tilt * Math.PI) / 180 });
      draw();
    };
  }
  draw();
})();
