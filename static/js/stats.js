// A scenario belongs to its namespace, so choosing another namespace lets go of it.
const forgetScenario = ({ target }) => target.id === "namespace" && (document.getElementById("name").value = "");
document.addEventListener("change", forgetScenario, { capture: true });
