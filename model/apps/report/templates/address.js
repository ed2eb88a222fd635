// The values of a page's filters live in its address, so that Back, reloads and links keep them.

function filtersFromAddress(ids) {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const id of ids) {
    $(id).value = values.get(id) ?? "";
    if ($(id).selectedIndex < 0) $(id).selectedIndex = 0;
  }
}

function filtersToAddress(ids) {
  const values = new URLSearchParams(ids.map((id) => [id, $(id).value]).filter(([, value]) => value));
  history.replaceState(null, "", `#${values}`);
}
