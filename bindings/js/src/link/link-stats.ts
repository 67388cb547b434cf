/** The times and rates are 0 until they have been measured. */
export interface LinkStats {
  /** In milliseconds: smoothed, with any queue on the way. */
  roundTrip: number;
  /** The bytes a second that the link has been seen to deliver. One that is never filled may carry more. */
  sendRate: number;
  receiveRate: number;
  /** Of all messages of all sessions, with their envelopes. */
  bytesSent: number;
  bytesReceived: number;
}
