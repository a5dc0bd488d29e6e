// The wire on UCX. This file alone is libpeerloom_ucx.so, so that only a job across hosts loads UCX.

#include <ucp/api/ucp.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "group/transport/wire.hpp"

namespace peerloom::group {
namespace {

constexpr unsigned message_id = 0;

void check(ucs_status_t status, const char* doing) {
  if (status != UCS_OK)
    throw std::runtime_error(std::string("UCX cannot ") + doing + ": " + ucs_status_string(status));
}

ucs_memory_type_t memory_type(bool cuda) { return cuda ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST; }

ucp_request_param_t parameters(bool cuda) {
  ucp_request_param_t all{};
  all.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  all.memory_type = memory_type(cuda);
  return all;
}

/// Whether any line that `print` writes to its stream satisfies `wanted`.
template <class Print, class Wanted>
bool prints_line(Print print, Wanted wanted) {
  std::vector<char> text(1 << 16);
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(::fmemopen(text.data(), text.size() - 1, "w"),
                                                     std::fclose);
  if (!stream) return false;
  print(stream.get());
  std::fflush(stream.get());
  std::istringstream lines(text.data());
  for (std::string line; std::getline(lines, line);) {
    if (wanted([&](const char* word) { return line.find(word) != std::string::npos; })) return true;
  }
  return false;
}

/// Gives a setting a value, unless the user has.
void prefer(ucp_config_t* config, std::string name, const char* value) {
  if (std::getenv(("UCX_" + name).c_str()) != nullptr) return;  // NOLINT(concurrency-mt-unsafe): as UCX does
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  ucp_get_version(&major, &minor, &release);
  // Before version 1.17, this call takes a transport's settings without their prefix.
  constexpr std::string_view prefix = "TCP_";
  if (name.starts_with(prefix) && major == 1 && minor < 17) name.erase(0, prefix.size());
  check(ucp_config_modify(config, name.c_str(), value), ("set " + name).c_str());
}

std::shared_ptr<ucp_context> make_context(const Wire::Setup& setup, bool with_tcp) {
  ucp_config_t* read = nullptr;
  check(ucp_config_read(nullptr, nullptr, &read), "read its settings");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> config(read, ucp_config_release);
  if (setup.loopback) check(ucp_config_modify(read, "NET_DEVICES", "lo"), "keep to the loopback interface");
  // These reach no other host, and a rank that is killed while they start would leave their files in
  // /dev/shm.
  prefer(read, "TLS", "^sm");
  // Over TCP, a longer message that is copied first is also cut into segments of 8 KiB.
  prefer(read, "ZCOPY_THRESH", "4096");
  if (with_tcp) {
    // Where packets vanish, a connect that blocks takes minutes, whatever the group's timeout.
    prefer(read, "TCP_CONN_NB", "y");
    constexpr std::size_t headers = 2 << 10;
    prefer(read, "TCP_RX_SEG_SIZE", std::to_string(Wire::longest_fragment + headers).c_str());
  }

  ucp_params_t wanted{};
  wanted.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
  wanted.features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP;
  wanted.estimated_num_eps = static_cast<std::size_t>(setup.ranks);
  ucp_context_h context = nullptr;
  check(ucp_init(&wanted, read, &context), "start");
  return {context, ucp_cleanup};
}

/// UCX warns of settings for a transport that it then does not use, as when `UCX_TLS` leaves TCP out.
std::shared_ptr<ucp_context> make_context(const Wire::Setup& setup) {
  std::shared_ptr<ucp_context> context = make_context(setup, true);
  const bool has_tcp = prints_line([&](FILE* stream) { ucp_context_print_info(context.get(), stream); },
                                   [](auto has) { return has(" tcp/"); });
  return has_tcp ? context : make_context(setup, false);
}

class UcxWire final : public Wire {
 public:
  explicit UcxWire(Setup setup)
      : setup_(std::move(setup)),
        context_(make_context(setup_)),
        links_(static_cast<std::size_t>(setup_.ranks)) {
    ucp_worker_params_t wanted{};
    wanted.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_FLAGS;
    wanted.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    wanted.flags = UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK;
    ucp_worker_h worker = nullptr;
    check(ucp_worker_create(context_.get(), &wanted, &worker), "make a worker");
    worker_.reset(worker);
    check(ucp_worker_get_efd(worker, &descriptor_), "give a descriptor to wait on");

    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                         UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.id = message_id;
    handler.flags = UCP_AM_FLAG_WHOLE_MSG;
    handler.cb = on_message;
    handler.arg = this;
    check(ucp_worker_set_am_recv_handler(worker, &handler), "take messages");
  }

  UcxWire(const UcxWire&) = delete;
  UcxWire& operator=(const UcxWire&) = delete;

  ~UcxWire() override {
    setup_.receive = nullptr;
    ucp_request_param_t at_once{};
    at_once.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    at_once.flags = UCP_EP_CLOSE_FLAG_FORCE;
    // All first, so that no progress goes on with a send whose memory is gone.
    for (const Link& link : links_) {
      if (link.endpoint != nullptr) note(ucp_ep_close_nbx(link.endpoint, &at_once), -1);
    }
    for (int turn = 0; turn < 1000 && busy(); ++turn) progress();
    for (const Request& request : requests_) ucp_request_free(request.handle);
  }

  std::string address() const override {
    ucp_worker_attr_t asked{};
    asked.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    // Containers on one machine are hosts of their own, though UCX might find shared memory between them.
    asked.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
    check(ucp_worker_query(worker_.get(), &asked), "give its address");
    std::string bytes(reinterpret_cast<const char*>(asked.address), asked.address_length);
    ucp_worker_release_address(worker_.get(), asked.address);
    return bytes;
  }

  void connect(int peer, std::string_view address) override {
    Link& link = links_.at(static_cast<std::size_t>(peer));
    ucp_ep_params_t wanted{};
    wanted.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    wanted.address = reinterpret_cast<const ucp_address_t*>(address.data());
    wanted.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    wanted.err_handler = {
        [](void* broken, ucp_ep_h, ucs_status_t status) { static_cast<Link*>(broken)->status = status; },
        &link};
    check(ucp_ep_create(worker_.get(), &wanted, &link.endpoint),
          ("reach rank " + std::to_string(peer)).c_str());
  }

  const char* fault(int peer) const override {
    return link(peer).status == UCS_OK ? nullptr : ucs_status_string(link(peer).status);
  }

  // Before version 1.14, only this text tells which transports an endpoint's lanes have.
  bool has_native_rma(int peer) const override {
    return prints_line([&](FILE* stream) { ucp_ep_print_info(link(peer).endpoint, stream); },
                       [](auto has) { return has("lane[") && has(" rma") && (has(":rc_") || has(":dc_")); });
  }

  bool takes_cuda_memory() const override {
    ucp_context_attr_t asked{};
    asked.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
    return ucp_context_query(context_.get(), &asked) == UCS_OK &&
           (asked.memory_types >> UCS_MEMORY_TYPE_CUDA & 1) != 0;
  }

  Registration enrol(void* data, std::size_t bytes, bool cuda) override {
    ucp_mem_map_params_t wanted{};
    wanted.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    wanted.address = data;
    wanted.length = bytes;
    wanted.memory_type = memory_type(cuda);
    ucp_mem_h memory = nullptr;
    if (ucp_mem_map(context_.get(), &wanted, &memory) != UCS_OK) return {};
    Registration registration{
        {memory, [context = context_](ucp_mem_h mapped) { ucp_mem_unmap(context.get(), mapped); }}, {}};
    void* key = nullptr;
    std::size_t key_bytes = 0;
    if (ucp_rkey_pack(context_.get(), memory, &key, &key_bytes) != UCS_OK) return {};
    registration.key.assign(static_cast<const char*>(key), key_bytes);
    ucp_rkey_buffer_release(key);
    return registration;
  }

  std::shared_ptr<void> unpack(int peer, std::string_view key) override {
    ucp_rkey_h unpacked = nullptr;
    if (fault(peer) != nullptr || ucp_ep_rkey_unpack(link(peer).endpoint, key.data(), &unpacked) != UCS_OK)
      return nullptr;
    return {unpacked, ucp_rkey_destroy};
  }

  void send(int peer, Bytes header, Bytes data, bool cuda) override {
    if (fault(peer) != nullptr) return;
    ucp_request_param_t how = parameters(cuda);
    how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    // The receiver always has a place for the data, so asking it first would only cost a round trip.
    how.flags = UCP_AM_SEND_FLAG_EAGER;
    note(ucp_am_send_nbx(link(peer).endpoint, message_id, header.data(), header.size(), data.data(),
                         data.size(), &how),
         peer);
  }

  void put(int peer, Remote to, Bytes data, bool cuda) override {
    if (fault(peer) != nullptr) return;
    const ucp_request_param_t how = parameters(cuda);
    note(ucp_put_nbx(link(peer).endpoint, data.data(), data.size(), to.address, key_of(to), &how), peer);
    const ucp_request_param_t plain{};
    note(ucp_ep_flush_nbx(link(peer).endpoint, &plain), peer);
  }

  void get(int peer, std::span<std::byte> to, Remote from, bool cuda) override {
    if (fault(peer) != nullptr) return;
    const ucp_request_param_t how = parameters(cuda);
    note(ucp_get_nbx(link(peer).endpoint, to.data(), to.size(), from.address, key_of(from), &how), peer);
  }

  bool busy() override {
    std::erase_if(requests_, [&](const Request& request) {
      const ucs_status_t status = ucp_request_check_status(request.handle);
      if (status == UCS_INPROGRESS) return false;
      conclude(status, request.peer);
      ucp_request_free(request.handle);
      return true;
    });
    return !requests_.empty();
  }

  bool progress() override { return ucp_worker_progress(worker_.get()) != 0; }
  int arm() override { return ucp_worker_arm(worker_.get()) == UCS_OK ? descriptor_ : -1; }

 private:
  struct Link {
    ucp_ep_h endpoint = nullptr;
    ucs_status_t status = UCS_OK;
  };

  struct Request {
    void* handle;
    int peer;
  };

  static ucs_status_t on_message(void* self, const void* header, std::size_t header_bytes, void* data,
                                 std::size_t bytes, const ucp_am_recv_param_t* about) {
    const auto& receive = static_cast<UcxWire*>(self)->setup_.receive;
    if (receive && (about->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0)
      receive({static_cast<const std::byte*>(header), header_bytes},
              {static_cast<const std::byte*>(data), bytes});
    return UCS_OK;
  }

  static ucp_rkey_h key_of(Remote remote) { return static_cast<ucp_rkey_h>(const_cast<void*>(remote.key)); }
  const Link& link(int peer) const { return links_[static_cast<std::size_t>(peer)]; }

  void conclude(ucs_status_t status, int peer) {
    if (status != UCS_OK && peer >= 0) links_[static_cast<std::size_t>(peer)].status = status;
  }

  void note(ucs_status_ptr_t outcome, int peer) {
    if (UCS_PTR_IS_PTR(outcome)) {  // NOLINT(performance-no-int-to-ptr): UCX's macro
      requests_.push_back({outcome, peer});
    } else {
      conclude(UCS_PTR_RAW_STATUS(outcome), peer);
    }
  }

  Setup setup_;
  std::shared_ptr<ucp_context> context_;
  std::vector<Link> links_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_{nullptr, ucp_worker_destroy};
  int descriptor_ = -1;
  std::vector<Request> requests_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Wire* peerloom_open_wire(const char* release,
                                                                   const Wire::Setup& setup,
                                                                   std::string& error) {
  try {
    if (std::string_view(release) == PEERLOOM_VERSION) return std::make_unique<UcxWire>(setup).release();
    error = "the UCX plug-in is of release " PEERLOOM_VERSION;
  } catch (const std::exception& thrown) {
    error = thrown.what();
  }
  return nullptr;
}

}  // namespace peerloom::group
