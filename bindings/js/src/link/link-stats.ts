/** The times and rates are 0 until they have been measured. */
export class LinkStats {
  /** In milliseconds: smoothed, with any queue on the way. */
  roundTrip = 0;
  /** The bytes a second that the link has been seen to deliver. One that is never filled may carry more. */
  sendRate = 0;
  receiveRate = 0;
  /** Of all messages of all sessions, with their envelopes. */
  bytesSent = 0;
  bytesReceived = 0;
}
