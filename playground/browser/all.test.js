// One process for all the tests, so that they share a server and a browser.

import "./lessons.js";
import "./cursor.js";
import "./timeline.js";
import "./controls.js";
import "./network.js";
import "./source.js";
import "./scenarios.js";
import "./edits.js";
import "./recording.js";
import "./site.js";
