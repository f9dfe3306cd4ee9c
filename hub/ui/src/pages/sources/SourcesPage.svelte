<script lang="ts">
  import { href } from '../../links';
  import Heading from '../../parts/Heading.svelte';
  import SourceList from './SourceList.svelte';
</script>

<Heading title="The fleet’s sources" above={[['Catalog', href(['catalog'])]]} />
<SourceList />
