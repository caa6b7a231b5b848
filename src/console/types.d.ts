// The parts of the API's replies that the console reads. `/openapi.json` has the whole of each.

type JsonObject = { [member: string]: unknown };
type Doc = JsonObject & { id: string };

interface Field {
  name: string;
  type: string;
  facet?: boolean;
  optional?: boolean;
  index?: boolean;
  sort?: boolean;
  infix?: boolean;
  stem?: boolean;
  store?: boolean;
  locale?: string;
  reference?: string;
}

interface Collection {
  name: string;
  fields: Field[];
  num_documents: number | null;
}

interface Hit {
  document: Doc;
  highlight?: JsonObject;
  score?: number;
  curated?: boolean;
  explain?: JsonObject;
}

interface Facet {
  field_name: string;
  counts: { value: string; count: number }[];
}

interface Stage {
  stage: string;
  micros: number;
  shards: { found: number; segments: number; micros: number }[];
}

interface SearchResult {
  found: number;
  search_time_ms: number;
  hits: Hit[];
  facet_counts: Facet[];
  search_cutoff: boolean;
  relaxed?: { corrected: Record<string, string[]>; dropped: string[] };
  explain?: { plan: JsonObject; stages: Stage[] };
}

interface Synonym {
  id: string;
  root?: string;
  synonyms: string[];
  collection: string;
  set: string;
}

interface Key {
  id: number;
  description: string;
  actions: string[];
  collections: string[];
  value_prefix: string;
  expires_at: number;
}

interface Requests {
  per_second: number;
  count: number;
  latency_us: { p50: number; p99: number };
}

interface Activity {
  connections: number;
  queued_writes: number;
  stalls: number;
  recent: { busy: number; requests: Record<string, Requests> };
}

interface Stats extends Activity {
  version: string;
  simd: string;
  cores: (Activity & { core: number; cpu: number | null })[];
  collections: Record<string, { documents: number; index_bytes: number }>;
}

/** What the frame gives each view. */
interface Context {
  /** Aborted when the user leaves the view. */
  signal: AbortSignal;
  /** Reads the list of collections again. */
  recount(): Promise<void>;
  /** Draws the view afresh. */
  redraw(): Promise<void>;
}

// Browsers have these, and TypeScript's library does not yet.
interface JSON {
  parse(
    text: string,
    reviver: (key: string, value: unknown, context?: { source?: string }) => unknown,
  ): unknown;
  rawJSON?(text: string): unknown;
  isRawJSON?(value: unknown): boolean;
}
