#include "mailbox.h"

#include <cstring>
#include <utility>

namespace plait::detail::mpi {
namespace {

constexpr int notice_tag = 0;

}  // namespace

void Mailbox::tell(int rank, Notice::Header header, const std::string& payload) {
  Peer& peer = peers_[rank];
  if (peer.outbox.empty() && !peer.request) sending_.push_back(rank);
  header.size = payload.size();
  // A notice is queued whole or not at all.
  const std::size_t start = peer.outbox.size();
  peer.outbox.resize(start + sizeof header + payload.size());
  std::memcpy(&peer.outbox[start], &header, sizeof header);
  payload.copy(&peer.outbox[start + sizeof header], payload.size());
}

void Mailbox::flush() {
  std::erase_if(sending_, [this](int rank) { return advance(rank, peers_[rank]); });
}

void Mailbox::flush_and_abandon() noexcept {
  for (auto& [rank, peer] : peers_) {
    try {
      while (!peer.outbox.empty()) send(rank, peer, last_packets_.emplace_back());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others may yet be told.
    }
  }
}

bool Mailbox::advance(int rank, Peer& peer) const {
  while (peer.request.test()) {
    if (peer.outbox.empty()) return true;
    send(rank, peer, peer.packet);
  }
  return false;
}

void Mailbox::send(int rank, Peer& peer, Packet& packet) const {
  const std::size_t size = peer.outbox.copy(packet.bytes.data(), packet.bytes.size(), peer.taken);
  packet.rank = rank_;
  packet.size = static_cast<std::uint32_t>(size);
  peer.request.start(library.Isend, &packet, static_cast<int>(offsetof(Packet, bytes) + size),
                     library.BYTE, rank, notice_tag, comm_);
  peer.taken += size;
  if (2 * peer.taken >= peer.outbox.size()) peer.outbox.erase(0, std::exchange(peer.taken, 0));
}

bool Mailbox::listen(FunctionRef<void(Notice&)> on_notice) {
  if (!listening_) {
    listening_.start(library.Irecv, &arrival_, int{sizeof arrival_}, library.BYTE,
                     library.ANY_SOURCE, notice_tag, comm_);
  }
  if (!listening_.test()) return false;

  std::string& inbox = peers_[arrival_.rank].inbox;
  inbox.append(arrival_.bytes.data(), arrival_.size);
  std::size_t start = 0;
  for (Notice notice; inbox.size() - start >= sizeof notice.header;) {
    std::memcpy(&notice.header, &inbox[start], sizeof notice.header);
    const std::size_t end = start + sizeof notice.header + notice.header.size;
    if (end > inbox.size()) break;
    notice.payload.assign(inbox, end - notice.header.size, notice.header.size);
    start = end;
    on_notice(notice);
  }
  inbox.erase(0, start);
  return true;
}

}  // namespace plait::detail::mpi
