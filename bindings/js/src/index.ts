export { Bus, type BusOptions } from "./client/bus.js";
export type { Credential } from "./session/subscription-credential.js";
export type { CloseOptions, CloseReport, UnconfirmedWrite } from "./client/closing.js";
export type { Change, Collection } from "./client/collection.js";
export type { Directory, TopicInfo } from "./client/directory.js";
export type { WaitOptions } from "./base/listeners.js";
export type { LobbyEntry, Mirror } from "./client/mirror.js";
export type { SubscribeOptions } from "./client/options.js";
export { MirrorbusError, type StatusCode } from "./base/errors.js";
export type { ElementRange } from "./state/element-ranges.js";
export { cellOf, idOf, refOf } from "./state/entity-identity.js";
export { Grid, GridTiers, type GridRing } from "./state/grid.js";
export type { Tier } from "./state/tiers.js";
export type { LinkStats } from "./link/link-stats.js";
export type { Token } from "./session/session-token.js";
export type { MapChange } from "./maps/map-change.js";
export type { MapOptions, SharedMap } from "./client/shared-map.js";
export type { EventInfo } from "./rows/event-info.js";
export type { MotionOptions } from "./motion/motion-options.js";
export type { SmoothCollection } from "./client/smooth-collection.js";
export { isAbsent } from "./schema/absent.js";
export { entityType } from "./schema/entity-type.js";
export type {
  AnyEntity,
  EntityRef,
  EntityType,
  Init,
  Key,
  KeyRange,
} from "./schema/entity-type.js";
export type { RemovalCause } from "./state/removal-cause.js";
export type {
  CommitInfo,
  MirrorState,
  MirrorStats,
  RepairMethod,
  TierStatus,
} from "./sync/status.js";
export type { Cancellation } from "./writes/input-log.js";
export type { Outcome } from "./writes/outcome.js";
export { JsonText, type MapValue } from "./writes/packed-value.js";
export type { CallOptions, CallOutcome } from "./writes/call.js";
export type { PendingWrite } from "./writes/pending-write.js";
export type { WriteOptions } from "./writes/logged-write.js";
export type { Mutator, Transaction } from "./writes/transaction.js";
