#include "cli/pool/ensure.hpp"

#include "cli/pool/credentials.hpp"
#include "cli/pool/kubectl.hpp"
#include "cli/pool/manifests.hpp"
#include "cli/pool/ownership.hpp"
#include "cli/pool/progress.hpp"
#include "cli/pool/queue_claim.hpp"
#include "common/io/system.hpp"

namespace interlink::pool {
namespace {

/// The references of the objects that run the pods.
strings workloads_of(const spec& pool) {
  strings references;
  for (const auto& object : manifests(pool)) {
    if (object.at("apiVersion") != "v1") references.push_back(reference_to(object));
  }
  return references;
}

bool is_immutable(const error& failure) { return failure.message.contains("immutable"); }

/// One run of `pool ensure`.
class reconciler {
 public:
  reconciler(const spec& pool, reporter report) : pool_(pool), cluster_(pool.namespace_name), report_(report) {}

  task<result<>> reconcile_all(bool discard_queue) {
    auto wanted = manifests(pool_);
    auto fetched = co_await fetch_existing(secret_reference());
    for (const auto& object : wanted) {
      if (fetched) fetched = co_await fetch_existing(reference_to(object));
    }
    if (!fetched) co_return fetched;
    const bool pool_exists = !existing_[reference_to(wanted.front())].is_null();
    if (pool_exists && !discard_queue) {
      if (auto checked = co_await check_no_jobs_are_lost(wanted.back()); !checked) co_return checked;
    }

    const auto owner = co_await apply(wanted.front());
    if (!owner) co_return std::unexpected(owner.error());
    const auto owners = owned_by(*owner);
    if (auto made = co_await provide_secret(owners); !made) co_return made;
    for (auto& object : std::span(wanted).subspan(1)) {
      object["metadata"].as_object()["ownerReferences"] = owners;
      if (const auto made = co_await apply(object); !made) co_return std::unexpected(made.error());
    }
    co_return co_await remove_other_workload();
  }

  task<result<>> reconcile_secret() {
    if (auto fetched = co_await fetch_existing(secret_reference()); !fetched) co_return fetched;
    co_return co_await provide_secret(json::array());
  }

 private:
  [[nodiscard]] std::string secret_reference() const { return "secret/" + pool_.name; }

  task<result<>> fetch_existing(std::string reference) {
    auto found = co_await cluster_.get(reference);
    if (!found && found.error().kind == fault::not_found && reference.starts_with("jobset")) {
      co_return fail("the cluster has no JobSet API; install JobSet, or use --workload statefulset");
    }
    if (!found) co_return std::unexpected(found.error());
    if (const auto why = conflict_with(pool_, *found)) co_return fail(*why);
    existing_[reference] = std::move(*found);
    co_return result<>();
  }

  /// `workload` is the JobSet, if the pool has one: any change to that replaces all its pods.
  task<result<bool>> would_replace(ephemeral_submit_pod pod, json::object workload) {
    if (pod.revision != revision(pool_, pool_.submit_role())) co_return true;
    if (pool_.stateful) co_return false;
    const auto applied = co_await cluster_.apply_dry_run(workload);
    if (applied) co_return false;
    if (is_immutable(applied.error())) co_return true;
    co_return std::unexpected(applied.error());
  }

  task<result<>> check_no_jobs_are_lost(json::object workload) {
    constexpr std::string_view override_advice = "or give --discard-queue to go on and lose any jobs";
    const auto listing =
        co_await cluster_.list_pods(cat(pool_label, "=", pool_.name, ",", role_label, "=submit"), "json");
    const auto pods = listing.and_then(find_ephemeral_submit_pods);
    if (!pods)
      co_return fail(cat("cannot tell whether the submit pod's queue would be lost: ", pods.error().message,
                         "; correct that, ", override_advice));

    for (const auto& pod : *pods) {
      const auto is_replaced = co_await would_replace(pod, workload);
      if (!is_replaced) co_return std::unexpected(is_replaced.error());
      if (!*is_replaced) continue;
      const auto subject = cat("this change replaces pod/", pod.name, ", whose queue is in an emptyDir");
      const strings query{"condor_q", "-allusers", "-autoformat", "ClusterId"};
      const auto jobs = co_await cluster_.exec(pod.name, pool_.submit_role().name, query);
      if (!jobs)
        co_return fail(
            cat(subject, " and cannot be read: ", jobs.error().message, "; correct that, ", override_advice));
      if (const auto count = split(*jobs, "\n").size(); count > 0)
        co_return fail(cat(subject, " and holds ", count, " job(s); let it drain, ", override_advice));
    }
    co_return result<>();
  }

  task<result<json::value>> apply(json::object object) {
    const auto reference = reference_to(object);
    auto applied = co_await cluster_.apply(object);
    if (applied) report_(cat(reference, " ", describe_change(existing_[reference], *applied)));
    if (applied || object["kind"] != "JobSet" || !is_immutable(applied.error())) co_return applied;

    auto cleared = co_await cluster_.validate(object);
    if (cleared) {
      report_(reference + " cannot be changed in place, so its pods start afresh");
      cleared = co_await cluster_.remove(reference);
    }
    if (!cleared) co_return std::unexpected(cleared.error());
    applied = co_await cluster_.apply(object);
    if (applied) report_(reference + " replaced");
    co_return applied;
  }

  task<result<>> provide_secret(json::array owners) {
    const auto reference = secret_reference();
    const auto before = existing_[reference];
    result<json::value> after = before;
    if (before.is_null()) {
      after = co_await create_secret(std::move(owners));
    } else if (!owners.empty()) {
      after = co_await cluster_.set_owners(reference, std::move(owners));
    }
    if (!after) co_return std::unexpected(after.error());
    report_(cat(reference, " ", describe_change(before, *after)));
    co_return result<>();
  }

  task<result<json::value>> create_secret(json::array owners) {
    const auto credentials = make_credentials(pool_.name, io::random_hex(64), wall_now());
    if (!credentials) co_return std::unexpected(credentials.error());
    auto secret = secret_manifest(pool_, *credentials);
    if (!owners.empty()) secret["metadata"].as_object()["ownerReferences"] = std::move(owners);
    auto made = co_await cluster_.create(secret);
    if (!made) co_return fail(without_credentials(made.error().message, *credentials));
    co_return made;
  }

  /// What a change of `Workload` leaves behind. A kind that the cluster lacks, or hides from this user, has nothing.
  task<result<>> remove_other_workload() {
    auto other = pool_;
    other.stateful = !other.stateful;
    for (const auto& reference : workloads_of(other)) {
      const auto found = co_await cluster_.get(reference);
      if (!found && found.error().kind == fault::rejected) co_return std::unexpected(found.error());
      if (!found || !belongs_to(pool_, *found)) continue;
      if (auto removed = co_await cluster_.remove(reference); !removed) co_return removed;
      report_(reference + " deleted");
    }
    co_return result<>();
  }

  const spec& pool_;
  kubectl cluster_;
  reporter report_;
  std::map<std::string, json::value> existing_;  // by reference; null if the cluster has none
};

task<result<progress>> fetch_progress(const spec* pool) {
  const kubectl cluster(pool->namespace_name);
  if (!pool->stateful) {
    const auto workload = co_await cluster.get(workloads_of(*pool).front());
    if (const auto end = workload ? terminal_condition(*workload) : std::nullopt) co_return fail(*end);
  }
  const auto listing = co_await cluster.list_pods(cat(pool_label, "=", pool->name), pod_listing_format());
  // The API server may be back before the deadline.
  if (!listing) co_return progress{.summary = listing.error().message};
  auto found = read_progress(*pool, *listing);
  if (found.ready || !pool->queue) co_return found;

  const auto claim = co_await cluster.get("persistentvolumeclaim/" + queue_claim_name(*pool));
  const auto why = claim ? explain_unbound_claim(*pool, *claim) : claim.error().message;
  if (!why.empty()) found.summary += "; " + why;
  co_return found;
}

}  // namespace

task<result<>> ensure(const spec* pool, bool discard_queue, reporter report) {
  reconciler work(*pool, report);
  co_return co_await work.reconcile_all(discard_queue);
}

task<result<>> ensure_secret(const spec* pool, reporter report) {
  reconciler work(*pool, report);
  co_return co_await work.reconcile_secret();
}

task<result<>> wait_until_ready(const spec* pool, duration limit, reporter report) {
  const auto deadline = steady_now() + limit;
  for (std::string last_summary;;) {
    const auto now = co_await fetch_progress(pool);
    if (!now) co_return std::unexpected(now.error());
    if (std::exchange(last_summary, now->summary) != now->summary)
      report(cat(now->ready ? "ready: " : "waiting: ", last_summary));
    if (now->ready) co_return result<>();
    if (steady_now() >= deadline) {
      co_return fail(cat("the pool is not ready after ", limit / 1s, " s; see kubectl describe pods --selector ",
                         pool_label, "=", pool->name));
    }
    co_await io::sleep_for(2s);
  }
}

}  // namespace interlink::pool
