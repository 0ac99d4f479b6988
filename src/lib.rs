//! flyball paces Kafka reassignments and MirrorMaker 2 flows by what live traffic feels.
