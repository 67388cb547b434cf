import type { Builder } from "flatbuffers";
import { Subscribe, SubscribeT } from "../generated/mirrorbus/fb/subscribe.js";

/** The generated `pack` writes every vector, and a broker takes an empty token for a bad one. */
export class SubscribeNote extends SubscribeT {
  override pack(builder: Builder): number {
    const bytes = (list: number[]) =>
      list.length > 0 ? Subscribe.createTokenVector(builder, list) : 0;
    const topic = builder.createString(this.topic);
    const view = this.view?.pack(builder) ?? 0;
    const token = bytes(this.token);
    const credential = bytes(this.credential);
    Subscribe.startSubscribe(builder);
    Subscribe.addChannel(builder, this.channel);
    Subscribe.addTopic(builder, topic);
    Subscribe.addMinIntervalUs(builder, this.minIntervalUs);
    Subscribe.addEpoch(builder, this.epoch);
    Subscribe.addCommit(builder, this.commit);
    Subscribe.addView(builder, view);
    Subscribe.addToken(builder, token);
    Subscribe.addOpener(builder, this.opener);
    Subscribe.addMaps(builder, this.maps);
    Subscribe.addClaimed(builder, this.claimed);
    Subscribe.addCredential(builder, credential);
    return Subscribe.endSubscribe(builder);
  }
}
