// Who is looking, and what they may do. The scheduler decides; this only spares them refusals.

export const session = { status: null, trouble: null, ended: null };

const user = () => session.status?.user;

export const isAdmin = () => user()?.role === "admin";
export const ownTeams = () => user()?.teams ?? [];

/** Of an app's id, a job's id or a run's key. */
export const teamOf = (id) => id.match(/^\/([^/]+)\/|^([^/.]+)\./)?.findLast(Boolean) ?? "default";

/** These apps or jobs or, with none, anything at all. */
export function mayChange(...ids) {
  const teams = ownTeams();
  return isAdmin() || (teams.length > 0 && ids.every((id) => teams.includes(teamOf(id))));
}

/** A browser keeps a password until it is given another. Only XMLHttpRequest can give it one. */
export function forgetCredentials() {
  return new Promise((resolve) => {
    const call = new XMLHttpRequest();
    call.open("GET", "ui/sign-out", true, "-", "-");
    call.onloadend = () => resolve(call.status === 204);
    call.send();
  });
}
