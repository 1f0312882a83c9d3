// The shapes of what the engine gives. They mirror the Rust types of the same names, and their
// times are in nanoseconds.

/**
 * @typedef {object} Field
 * @property {string} key
 * @property {string} label
 * @property {string} help
 * @property {"flag" | {range: [number, number]} | {choice: [string, string][]}} kind
 * @property {string[]} servers
 */

/** @typedef {{name: string, paths: string[], max_items: number | null, fields: Field[]}} Section */
/** @typedef {string | number | boolean} Value */
/** @typedef {Record<string, Value>} Values */
/** @typedef {"clients" | "tasks" | "timers"} ListName */

/**
 * @typedef {object} Intervention
 * @property {number} at_ns
 * @property {"send" | "connect" | "reset" | "post" | "cut" | "heal"} action
 * @property {number} client
 * @property {number} bytes
 * @property {number} work_us
 */

/**
 * @typedef {object} Scenario
 * @property {number} version
 * @property {string} title
 * @property {string} lesson
 * @property {number} seed
 * @property {number} duration_us
 * @property {Record<ListName, Values[]>} workload
 * @property {Values} machine
 * @property {Values} a
 * @property {Values} b
 * @property {Intervention[]} interventions
 */

/** @typedef {{field: string, reason: string}} Problem */
/** @typedef {{path: string, line: number}} Place */
/** @typedef {{place: Place, is_current: boolean, api: string | null}} Origin */
/** @typedef {{scenario: Scenario, cursor_us: number, text: string, code: Place[]}} Experiment */

/**
 * What the catalog has of a lesson.
 * @typedef {{id: string, tab: string, title: string, controls: string[]}} Entry
 */

/** @typedef {Entry & LessonBody} Lesson */

/**
 * @typedef {object} LessonBody
 * @property {string} text
 * @property {Experiment[]} experiments
 * @property {string[]} headlines
 * @property {string} panel
 */

/**
 * @typedef {object} Catalog
 * @property {Entry[]} lessons
 * @property {Section[]} sections
 * @property {number} max_file_bytes
 * @property {{scenario: Scenario, interventions: Intervention} & Record<ListName, Values>} defaults
 */

/** @typedef {{name: string, client: number | null, spans: number[]}} Lane */
/** @typedef {{name: string, stops: number[], threads: (number | null)[]}} Faults */
/** @typedef {{name: string, unit: string, points: number[]}} Gauge */

/** @typedef {{client: number} & Record<"is_cut" | "in_flight" | "lost" | "repeated", number[]>} Link */

/**
 * @typedef {object} Timeline
 * @property {Lane[]} lanes
 * @property {[kind: string, text: string][]} labels
 * @property {number[]} arrows
 * @property {Gauge[]} gauges
 * @property {Link[]} [links]
 * @property {number} [stalls]
 * @property {number} [descriptors]
 * @property {Faults[]} faults
 * @property {number[]} stops
 * @property {number[]} turns
 */

/** @typedef {{count: number, pending: number, endless: number, percentiles: number[]}} Delays */
/** @typedef {{label: string, value: number | null, text: string, is_bound: boolean}} Row */

/**
 * @typedef {object} Summary
 * @property {string} hash
 * @property {{latency: Delays, task_wait: Delays, timer_delay: Delays, events: number}} metrics
 * @property {Row[]} rows
 * @property {Timeline} timeline
 */

/** @typedef {{scenario: Scenario, first_difference: number | null, runs: Summary[]}} Overview */

/**
 * @typedef {object} DescriptorRow
 * @property {number} number
 * @property {string} what
 * @property {string} owner
 * @property {boolean} is_stream
 * @property {number} unread
 * @property {number} unsent
 * @property {string} interest
 * @property {string} trigger
 * @property {string} ready
 * @property {boolean} is_pending
 */

/** @typedef {{is_stuck: boolean, kernel: string, belief: string}} Stall */
/** @typedef {{name: string, doing: string, facts: [string, string][]}} ActorRow */
/** @typedef {{at: number, thread: string, call: string, result: string | null}} LogLine */

/**
 * @typedef {object} State
 * @property {string} sentence
 * @property {number} since
 * @property {Origin | null} origin
 * @property {Stall[]} stalls
 * @property {DescriptorRow[]} descriptors
 * @property {ActorRow[]} threads
 * @property {ActorRow[]} clients
 * @property {LogLine[]} log
 */

/** @typedef {{title: string, timing: string, sentence: string}} Detail */
/** @typedef {{run: number, lane: number, span: number}} Selection */
/** @typedef {{start: number, end: number}} View */

/** A line of a recording's lists. @typedef {{at: number, length: number, lane: number | null, descriptor: number | null, text: string}} Item */

/**
 * @typedef {object} RecordingOverview
 * @property {number} length
 * @property {string} headline
 * @property {string[]} remarks
 * @property {[label: string, total: string][]} counts
 * @property {{id: string, title: string, remark: string | null, items: Item[]}[]} lists
 */

export {};
